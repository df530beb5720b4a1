package queueing

import (
	"context"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/rollout/admission"
	"github.com/nodeops-dev/nodeops/phases/internal/operation"
)

// CordonIfAhead cordons the replacement of a Cycle that has no slot, so that it takes no pods before its turn.
// Only the joining taint can cover the moment between the node's registration and this cordon.
func (h *Handlers) CordonIfAhead(ctx context.Context, op *operation.Operation) (fsm.Outcome, error) {
	if !op.PreparedAhead || op.Replacement == nil {
		return operation.Done()
	}
	return operation.DoneUnless(h.keepReadyToWait(ctx, op))
}

// Launch ends Requeued for a Cycle that could not launch its replacement ahead.
const Launch fsm.Event = "Launch"

// AwaitTurn requeues an operation that was prepared ahead and can go no further without a slot.
func (h *Handlers) AwaitTurn(ctx context.Context, op *operation.Operation) (fsm.Outcome, error) {
	return h.requeue(ctx, op, preparedReport(op))
}

// LaunchIfNeeded fires Launch if the Cycle has no replacement yet.
func LaunchIfNeeded(_ context.Context, op *operation.Operation) (fsm.Outcome, error) {
	if op.Replacement == nil {
		return fsm.Fire(Launch, fsm.Report{}), nil
	}
	return operation.Done()
}

func preparedReport(op *operation.Operation) fsm.Report {
	return operation.Report(v1alpha1.ReasonPreparedAhead, "prepared ahead, and waiting for its turn in request %s", op.Request)
}

// releaseReplacement ends a prepared Cycle whose request has halted. The rollback terminates the
// replacement, which could otherwise sit idle for days, and may have the fault that caused the halt.
func releaseReplacement(op *operation.Operation, halt admission.Wait) fsm.Outcome {
	return fsm.Fire(fsm.Cancelled, operation.Report(v1alpha1.ReasonReplacementReleased,
		"request %s halted (%s), so the machine that was prepared ahead is given back; node %s is queued again under a new operation", op.Request, halt.Message, op.Spec.Node))
}
