package phases

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/drain"
)

// returned reports whether the pod came back past the cordon after its
// predecessor's eviction. Evicting it too would never end. A pod whose successor
// could do that is noted, before its own one eviction.
func (h *handlers) returned(ctx context.Context, op *Operation, s *stock, verdict drain.Verdict) (bool, error) {
	pod := verdict.Pod
	owner := metav1.GetControllerOfNoCopy(pod)
	// A pod that is waited for is never evicted, so its successor has not "come back".
	if verdict.Action != drain.Evict || owner == nil || pod.DeletionTimestamp != nil {
		return false, nil
	}
	itself := v1alpha1.ToleratingPod{UID: pod.UID, OwnerUID: owner.UID}
	if slices.Contains(op.Drain.Tolerating, itself) {
		return false, nil
	}
	passes := owner.Kind == "DaemonSet" || drain.ToleratesCordon(pod)
	if !passes && drain.PlacedByCreator(pod) {
		var err error
		if passes, err = h.ownerNamesNode(ctx, pod.Namespace, owner); err != nil {
			return false, err
		}
	}
	if !passes {
		return false, nil
	}
	if slices.ContainsFunc(s.notedBefore, func(noted v1alpha1.ToleratingPod) bool { return noted.OwnerUID == owner.UID }) {
		return true, nil
	}
	s.unsaved = (len(owner.UID) <= maxName && addOnce(&op.Drain.Tolerating, itself)) || s.unsaved
	return false, nil
}

// ownerNamesNode reports whether the owner's template sets nodeName, which goes round the scheduler.
func (h *handlers) ownerNamesNode(ctx context.Context, namespace string, owner *metav1.OwnerReference) (bool, error) {
	var object client.Object
	var template *corev1.PodTemplateSpec
	switch owner.Kind {
	case "ReplicaSet":
		set := &appsv1.ReplicaSet{}
		object, template = set, &set.Spec.Template
	case "StatefulSet":
		set := &appsv1.StatefulSet{}
		object, template = set, &set.Spec.Template
	case "Job":
		job := &batchv1.Job{}
		object, template = job, &job.Spec.Template
	default:
		return false, nil
	}
	if err := h.Live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: owner.Name}, object); client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("get %s %s/%s: %w", owner.Kind, namespace, owner.Name, err)
	}
	return template.Spec.NodeName != "", nil
}
