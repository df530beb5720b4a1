package fleet

import (
	"slices"
	"testing"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

func FuzzNoRetryAnnotationLosesATarget(f *testing.F) {
	for _, seed := range []string{"1", "", "x", "-1", "99999999999"} {
		f.Add(seed, uint16(2))
	}
	f.Fuzz(func(t *testing.T, annotation string, retry uint16) {
		request := &v1alpha1.NodeOperationRequest{}
		retried, edited := NewChild(request, Target{Node: "a"}, int32(retry)), NewChild(request, Target{Node: "b"}, 1)
		edited.Annotations[v1alpha1.RetryAnnotation] = annotation
		if RetryOf(retried) != int32(retry) {
			t.Fatalf("retry %d reads back as %d", retry, RetryOf(retried))
		}
		if latest := Latest([]*v1alpha1.NodeOperation{retried, edited}); !slices.Contains(latest, edited) || !slices.Contains(latest, retried) {
			t.Fatalf("%d of 2 targets are left", len(latest))
		}
	})
}
