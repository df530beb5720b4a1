package fleet

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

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

func FuzzAFleetAnnotationOnlyAddsWhatItMatches(f *testing.F) {
	for _, seed := range []string{"pool=a", "pool notin (a)", "", " ", "pool=("} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, annotation string) {
		request, other := &v1alpha1.NodeOperationRequest{}, corev1.Node{}
		request.Annotations, request.Spec.Nodes = map[string]string{v1alpha1.FleetAnnotation: annotation}, []v1alpha1.ObjectName{"named"}
		other.Name, other.Labels = "other", map[string]string{"pool": "a"}
		selector, err := labels.Parse(annotation)
		matches := err == nil && !selector.Empty() && selector.Matches(labels.Set(other.Labels))
		if selected := Selected(request, nil, []*corev1.Node{&other}); !selected["named"] || selected["other"] != matches {
			t.Fatalf("got %v", selected)
		}
	})
}
