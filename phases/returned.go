package phases

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/drain"
	"github.com/nodeops-dev/nodeops/internal/marks"
)

// returned reports whether the pod came back past the cordon after its
// predecessor's eviction. Evicting it too would never end. A pod whose successor
// could do that is noted, before its own one eviction.
func (h *handlers) returned(ctx context.Context, op *Operation, s *stock, pod *corev1.Pod) (bool, error) {
	if pod.DeletionTimestamp != nil {
		return false, nil
	}
	pinned, err := h.pinnedSinceCordon(ctx, op, s, pod)
	owner := metav1.GetControllerOfNoCopy(pod)
	if err != nil || owner == nil || (!pinned && owner.Kind != "DaemonSet" && !drain.ToleratesCordon(pod)) {
		return false, err
	}
	itself := v1alpha1.ToleratingPod{UID: pod.UID, OwnerUID: owner.UID}
	sibling := func(noted v1alpha1.ToleratingPod) bool { return noted.OwnerUID == owner.UID }
	// Until a first stock is complete, Pods is zero and every pod is an original.
	if op.Drain.Pods > 0 && !slices.Contains(op.Drain.Tolerating, itself) && (pinned || slices.ContainsFunc(op.Drain.Tolerating, sibling)) {
		return true, nil
	}
	s.unsaved = addOnce(&op.Drain.Tolerating, itself) || s.unsaved
	return false, nil
}

// pinnedSinceCordon reports whether the pod is no older than the cordon, and was put here by its owner.
func (h *handlers) pinnedSinceCordon(ctx context.Context, op *Operation, s *stock, pod *corev1.Pod) (bool, error) {
	if pod.CreationTimestamp.Time.Before(op.Drain.CordonedAt.Truncate(time.Second)) {
		return false, nil
	}
	// Such a pod may also be on a namesake that the cache has yet to hear of.
	if !s.nodeConfirmed {
		if _, err := marks.Get(ctx, h.Live, *op.Target); err != nil {
			return false, refuseIfGone(*op.Target, err)
		}
		s.nodeConfirmed = true
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return false, nil
	}
	if _, asked := s.namesNode[owner.UID]; !asked {
		names, err := h.ownerNamesNode(ctx, pod.Namespace, owner)
		if err != nil {
			return false, err
		}
		s.namesNode[owner.UID] = names
	}
	return s.namesNode[owner.UID], nil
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
