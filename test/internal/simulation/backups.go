package simulation

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

// backUpAndRestore saves every operation and request. Later it deletes those that
// have finished, and restores whatever is missing, in any order, as Velero would.
func (r *run) backUpAndRestore() {
	var saved []client.Object
	for _, op := range r.operations() {
		saved = append(saved, op)
	}
	for _, request := range r.requests() {
		saved = append(saved, request)
	}
	r.tracef("USER backs up %d objects", len(saved))
	r.after(r.seconds(0, 40), func() {
		for _, object := range saved {
			if now := r.currentByName(object); now != nil && statusOf(now).Phase.Finished() {
				r.remove(now)
			}
			r.after(2*time.Second+r.seconds(0, 6), func() { r.restore(object) })
		}
	})
}

func (r *run) restore(saved client.Object) {
	if r.currentByName(saved) != nil || saved.GetDeletionTimestamp() != nil {
		return
	}
	restored := saved.DeepCopyObject().(client.Object)
	restored.SetResourceVersion("")
	restored.SetOwnerReferences(nil)
	restored.SetManagedFields(nil)
	if r.chance(0.5) {
		restored.SetFinalizers(nil)
	}
	r.recordUserAction("restore", restored)
	r.world.Add(restored)
	if paused(restored) {
		r.resumeLater(restored)
	}
	r.originals[restored.GetUID()] = saved
	_, isOperation := saved.(*v1alpha1.NodeOperation)
	r.mustNotRun[restored.GetUID()] = r.mustNotRun[saved.GetUID()] || statusOf(saved).StartedAt != nil ||
		(isOperation && metav1.GetControllerOfNoCopy(saved) != nil)
}

// currentByName returns the operation or the request that has the object's name now, or nil.
func (r *run) currentByName(object client.Object) client.Object {
	if op := r.operation(object.GetName()); op != nil {
		return op
	}
	if request := r.request(object.GetName()); request != nil {
		return request
	}
	return nil
}

func paused(object client.Object) bool {
	if op, isOperation := object.(*v1alpha1.NodeOperation); isOperation {
		return op.Spec.Paused
	}
	return object.(*v1alpha1.NodeOperationRequest).Spec.Paused
}

func statusOf(object client.Object) *v1alpha1.PhaseStatus {
	if op, isOperation := object.(*v1alpha1.NodeOperation); isOperation {
		return &op.Status.PhaseStatus
	}
	return &object.(*v1alpha1.NodeOperationRequest).Status.PhaseStatus
}
