package fleet

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/rollout/admission"
)

// HasSlot reports whether an operation is under way and may disrupt workloads. One that is prepared ahead runs, but has no slot.
func HasSlot(op *v1alpha1.NodeOperation) bool {
	return !op.Status.Phase.Queued() && !op.Status.Phase.Finished() && !op.Status.PreparedAhead
}

// allowAhead sets the limits for preparing operations ahead. grants are the admitter's.
func allowAhead(limits *admission.Request, request *v1alpha1.NodeOperationRequest, latest []*v1alpha1.NodeOperation, grants map[types.UID]*admission.Operation) {
	// A policy that has yet to see a cure may never start a second node.
	if _, limited := PolicyMaxNodes(request); limited || request.Spec.PrepareAhead == 0 {
		return
	}
	limits.PrepareAhead, limits.Requeued, limits.StageRoom = int(request.Spec.PrepareAhead), map[string]int{}, stageRoom(request, latest)
	for _, child := range latest {
		if child.Status.Phase == v1alpha1.PhaseRequeued && grants[child.UID] == nil {
			limits.Requeued[TargetOf(child).Group]++
		}
	}
}

// A provider gives an operation only one machine. So a Cycle that has released its replacement ends, and the request
// creates a successor for the same target. Until that exists, the target counts as queued.

// released reports whether the operation has ended by giving its replacement back, and nobody has dropped its target since.
func released(op *v1alpha1.NodeOperation) bool {
	cause := op.Status.Cause
	return op.Status.Phase == v1alpha1.PhaseCancelled && cause != nil && cause.Reason == v1alpha1.ReasonReplacementReleased &&
		!op.Spec.Cancel && op.DeletionTimestamp == nil
}

// NeedsSuccessor reports whether one of the operations that Current returned has released its replacement.
func NeedsSuccessor(op *v1alpha1.NodeOperation) bool {
	return op.Status.Phase == v1alpha1.PhasePending && op.Status.Cause != nil && op.Status.Cause.Reason == v1alpha1.ReasonReplacementReleased
}

// countedAsQueued returns a shallow copy of the operation that looks Pending. The operation has released its
// replacement, and the copy keeps its target counted as queued until the successor exists.
func countedAsQueued(op *v1alpha1.NodeOperation) *v1alpha1.NodeOperation {
	counted := *op
	counted.Status = v1alpha1.NodeOperationStatus{PhaseStatus: v1alpha1.PhaseStatus{
		Phase: v1alpha1.PhasePending, Cause: &v1alpha1.Cause{Event: string(fsm.Cancelled), Reason: v1alpha1.ReasonReplacementReleased},
	}}
	return &counted
}

// Successor returns the queued operation that takes over the target of a released one. Creating it twice is harmless.
func Successor(request *v1alpha1.NodeOperationRequest, op *v1alpha1.NodeOperation) *v1alpha1.NodeOperation {
	target := TargetOf(op)
	target.Follows = op.UID
	child := NewChild(request, target, RetryOf(op))
	metav1.SetMetaDataAnnotation(&child.ObjectMeta, v1alpha1.FollowsAnnotation, op.Name)
	return child
}

// successors maps the name of each operation that has a successor to the name of that successor.
func successors(children []*v1alpha1.NodeOperation) (of map[string]string) {
	for _, child := range children {
		if earlier := child.Annotations[v1alpha1.FollowsAnnotation]; earlier != "" {
			if of == nil {
				of = map[string]string{}
			}
			of[earlier] = child.Name
		}
	}
	return of
}

// supersedeReleased returns the edits that keep a released operation from counting again if its successor is deleted.
func supersedeReleased(children []*v1alpha1.NodeOperation) (edits []ChildEdit) {
	followed := successors(children)
	for _, child := range children {
		if successor := followed[child.Name]; successor != "" && !superseded(child) {
			edits = append(edits, ChildEdit{Child: child, SupersededBy: successor})
		}
	}
	return edits
}

// withReleasedAsQueued replaces each released operation by what countedAsQueued returns.
func withReleasedAsQueued(latest []*v1alpha1.NodeOperation) []*v1alpha1.NodeOperation {
	if !slices.ContainsFunc(latest, released) {
		return latest
	}
	latest = slices.Clone(latest)
	for i, op := range latest {
		if released(op) {
			latest[i] = countedAsQueued(op)
		}
	}
	return latest
}
