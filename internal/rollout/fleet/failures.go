package fleet

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
)

// A failure must still count after its operation is deleted. So the operation keeps its finalizer until the request's
// status.failures has an entry for it. This file decides what to record, and the request's reconciler makes the writes.

// maxEagerFailures is how many failures are recorded as soon as they happen. Later ones
// are recorded only when their operation is deleted, which keeps the status small.
const maxEagerFailures = 16

// MaxRecordedFailures is the schema's limit on status.failures. Past it, the deletion of a failed operation waits.
const MaxRecordedFailures = 512

// Current returns each target's last attempt as the request counts it, in no order. A failed
// operation that was deleted is still there, and one in spec.skipFailed counts as cancelled.
// One that has released its replacement counts as queued.
func Current(request *v1alpha1.NodeOperationRequest, children []*v1alpha1.NodeOperation) []*v1alpha1.NodeOperation {
	current, skipped := withReleasedAsQueued(lastAttempts(request, children)), skippedTargets(request)
	if len(skipped) == 0 {
		return current
	}
	current = slices.Clone(current)
	for i, attempt := range current {
		if Failing(attempt) && skipped[TargetOf(attempt).Key()] {
			current[i] = countedAs(attempt, fsm.Cancelled, v1alpha1.PhaseCancelled)
		}
	}
	return current
}

// lastAttempts is Current, but ignores spec.skipFailed.
func lastAttempts(request *v1alpha1.NodeOperationRequest, children []*v1alpha1.NodeOperation) []*v1alpha1.NodeOperation {
	if len(request.Status.Failures) == 0 && !slices.ContainsFunc(children, deletedRetry) {
		return Latest(children)
	}
	all := slices.DeleteFunc(slices.Clone(children), func(child *v1alpha1.NodeOperation) bool { return Duplicate(request, child) })
	retryOf := make(map[string]int32, len(all))
	for i, child := range all {
		retryOf[child.Name] = RetryOf(child)
		if deletedRetry(child) {
			all[i] = countedAs(child, fsm.Failed, v1alpha1.PhaseFailed)
		}
	}
	for _, failure := range request.Status.Failures {
		if retry, exists := retryOf[failure.Name]; !exists || retry != failure.Retry {
			all = append(all, rebuild(request, failure))
		}
	}
	return Latest(all)
}

// Duplicate reports whether a queued child is a second copy of one that has failed and was deleted. The API server
// can apply a create long after its call has timed out. The copy must not run or count, since it could turn the failure into a success.
func Duplicate(request *v1alpha1.NodeOperationRequest, child *v1alpha1.NodeOperation) bool {
	return child.Spec.Queued && slices.ContainsFunc(request.Status.Failures, func(failure v1alpha1.FailedOperation) bool {
		return failure.Name == child.Name && failure.UID != "" && failure.UID != child.UID
	})
}

// deletedRetry reports whether a retry was cut short by its deletion, which leaves its target failed.
func deletedRetry(child *v1alpha1.NodeOperation) bool {
	cause := child.Status.Cause
	return child.DeletionTimestamp != nil && !child.Spec.Cancel && RetryOf(child) > 0 && cause != nil && cause.Reason == v1alpha1.ReasonCancelled
}

// countedAs returns a shallow copy with another ending. One that is still rolling back keeps its phase.
func countedAs(attempt *v1alpha1.NodeOperation, event fsm.Event, ending v1alpha1.Phase) *v1alpha1.NodeOperation {
	counted := *attempt
	counted.Status.Cause = &v1alpha1.Cause{Event: string(event)}
	if counted.Status.Phase.Finished() {
		counted.Status.Phase = ending
	}
	return &counted
}

// rebuild recreates a deleted operation from its entry in status.failures.
func rebuild(request *v1alpha1.NodeOperationRequest, failure v1alpha1.FailedOperation) *v1alpha1.NodeOperation {
	target := Target{UID: failure.TargetUID, Group: failure.Group}
	switch spec := &request.Spec; {
	case spec.Database != nil:
		target.Member = v1alpha1.MemberReference{Namespace: spec.Database.Namespace, Name: failure.Target}
	case spec.Count > 0:
		target.Slot = failure.Target
	default:
		target.Node = v1alpha1.ObjectName(failure.Target)
	}
	// The template may be large, and of its fields only these are read from a finished operation.
	owner := &v1alpha1.NodeOperationRequest{ObjectMeta: request.ObjectMeta}
	owner.Spec.Template.Type, owner.Spec.Template.Pool = request.Spec.Template.Type, request.Spec.Template.Pool
	child := NewChild(owner, target, failure.Retry)
	child.Name, child.UID, child.Spec.Queued = failure.Name, failure.UID, false
	child.Status.PhaseStatus = v1alpha1.PhaseStatus{
		Phase: v1alpha1.PhaseFailed, Reason: failure.Reason, StartedAt: &request.CreationTimestamp,
		Message: "the operation was deleted, and its target still counts as failed",
	}
	return child
}

func skippedTargets(request *v1alpha1.NodeOperationRequest) map[string]bool {
	skipped := make(map[string]bool, len(request.Spec.SkipFailed))
	for _, name := range request.Spec.SkipFailed {
		skipped[string(name)] = true
	}
	return skipped
}

// DecidesFailure reports whether a child has ended in a way that makes its target failed, or no longer failed.
func DecidesFailure(child *v1alpha1.NodeOperation) bool {
	return child.Status.Phase.Finished() && (Failing(child) || (RetryOf(child) > 0 && !released(child)))
}

// CountsFailures reports whether a request could still start something, or succeed.
func CountsFailures(request *v1alpha1.NodeOperationRequest) bool {
	return !request.Spec.Cancel && request.DeletionTimestamp == nil && (Active(request) || request.Status.Phase == v1alpha1.PhaseFailed)
}

// decidingAttempts returns the children that decide whether a target has failed, and the last of them for each target. An
// unfinished retry decides nothing yet, since it could be deleted.
func decidingAttempts(request *v1alpha1.NodeOperationRequest, children []*v1alpha1.NodeOperation) (deciding []*v1alpha1.NodeOperation, last map[string]*v1alpha1.NodeOperation) {
	for _, child := range children {
		if DecidesFailure(child) {
			deciding = append(deciding, child)
		}
	}
	last = map[string]*v1alpha1.NodeOperation{}
	for _, attempt := range lastAttempts(request, deciding) {
		last[TargetOf(attempt).Key()] = attempt
	}
	return deciding, last
}

// Failures returns what the request's status.failures should be.
func Failures(request *v1alpha1.NodeOperationRequest, children []*v1alpha1.NodeOperation) (failures []v1alpha1.FailedOperation) {
	if !CountsFailures(request) {
		return request.Status.Failures
	}
	_, last := decidingAttempts(request, children)
	for _, failure := range request.Status.Failures {
		if attempt := last[failure.Target]; attempt != nil && Failing(attempt) {
			entry := failureEntry(attempt)
			entry.AfterRemoval = entry.AfterRemoval || failure.AfterRemoval
			failures = append(failures, entry)
		}
		delete(last, failure.Target)
	}
	for _, target := range slices.Sorted(maps.Keys(last)) {
		attempt := last[target]
		room := len(failures) < maxEagerFailures || (attempt.DeletionTimestamp != nil && len(failures) < MaxRecordedFailures)
		if room && Failing(attempt) {
			failures = append(failures, failureEntry(attempt))
		}
	}
	return failures
}

func failureEntry(attempt *v1alpha1.NodeOperation) v1alpha1.FailedOperation {
	target := TargetOf(attempt)
	return v1alpha1.FailedOperation{
		Name: attempt.Name, UID: attempt.UID, Target: target.Key(), TargetUID: target.UID, Group: target.Group,
		Retry: RetryOf(attempt), Reason: attempt.Status.Reason, AfterRemoval: FailedAfterRemoval(attempt),
	}
}

// FailedAfterRemoval reports whether an attempt removed its node and failed afterwards, or is a retry that failed for that reason.
func FailedAfterRemoval(attempt *v1alpha1.NodeOperation) bool {
	cause := attempt.Status.Cause
	switch {
	case cause == nil || !attempt.Spec.Type.Removes():
		return false
	case cause.Phase == v1alpha1.PhasePending:
		return cause.Reason == v1alpha1.ReasonTargetGone && Failing(attempt)
	}
	return attempt.Status.Committed && cause.Phase != v1alpha1.PhaseTerminating && cause.Phase != v1alpha1.PhaseDeletingNode
}

// ChildEdit is a change to the metadata of a finished child.
type ChildEdit struct {
	Child *v1alpha1.NodeOperation
	// Finalizer is whether the child must have the finalizer.
	Finalizer bool
	// SupersededBy, if set, is the later operation that counts in the child's place.
	SupersededBy string
}

// ChildEdits returns the changes after which no deletion of a child can erase a
// failure or bring one back. The request's status must be the one that was saved.
func ChildEdits(request *v1alpha1.NodeOperationRequest, children []*v1alpha1.NodeOperation) (edits []ChildEdit) {
	deciding, last := decidingAttempts(request, children)
	counts, skipped := CountsFailures(request), skippedTargets(request)
	// stillFailed are the targets that would count as failed if their last attempt went.
	recorded, stillFailed := map[string]bool{}, map[string]bool{}
	for _, failure := range request.Status.Failures {
		recorded[failure.Name], stillFailed[failure.Target] = true, true
	}
	// Earlier attempts first, so that stillFailed is complete by the time a target's last attempt is reached.
	slices.SortFunc(deciding, func(a, b *v1alpha1.NodeOperation) int {
		return cmp.Or(cmp.Compare(RetryOf(a), RetryOf(b)), cmp.Compare(a.Name, b.Name))
	})
	for _, child := range deciding {
		target, edit := TargetOf(child).Key(), ChildEdit{Child: child}
		protected := slices.Contains(child.Finalizers, v1alpha1.Finalizer)
		switch attempt := last[target]; {
		case !counts || attempt == nil || superseded(child):
		case attempt.Name != child.Name && !Failing(attempt):
			edit.SupersededBy, stillFailed[target] = attempt.Name, true
		case attempt.Name != child.Name:
		case Failing(attempt):
			// A finalizer cannot be added once the deletion has begun.
			edit.Finalizer = !recorded[child.Name] && !skipped[target] && (protected || child.DeletionTimestamp == nil)
		default:
			edit.Finalizer = protected && stillFailed[target]
		}
		if edit.Finalizer != protected || edit.SupersededBy != "" {
			edits = append(edits, edit)
		}
	}
	return append(edits, supersedeReleased(children)...)
}

func superseded(child *v1alpha1.NodeOperation) bool {
	return metav1.HasAnnotation(child.ObjectMeta, v1alpha1.SupersededAnnotation)
}
