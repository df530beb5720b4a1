package draining

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
	"github.com/nodeops-dev/nodeops/phases/internal/operation"
)

// HoldDrained puts a Drained hold on the node, which keeps it cordoned after the operation has ended.
// Autoscalers may then remove the node, unless the data of a volume would be lost with it.
func (h *Handlers) HoldDrained(ctx context.Context, op *operation.Operation) error {
	node, err := h.Target(ctx, op)
	if err != nil {
		return operation.IgnoreGone(err)
	}
	pinned, err := h.HasPinnedVolume(ctx, node)
	if err != nil {
		return err
	}
	return operation.IgnoreGone(h.EditNode(ctx, op, *op.Target, func(node *corev1.Node) {
		marks.Place(node, op.Owner(), slices.Concat(marks.OutOfService, marks.RepairProtection(node))...)
		if pinned {
			marks.Place(node, op.Owner(), marks.ScaleDownProtection...)
		} else {
			marks.Lift(node, op.Owner(), marks.ScaleDownProtection...)
		}
		marks.PutHold(node, op.NewHold(marks.Drained))
		marks.EndMaintenance(node, op.Now)
	}))
}

// RestoreTarget returns the node to service, unless it has to be held.
func (h *Handlers) RestoreTarget(ctx context.Context, op *operation.Operation) operation.Remainder {
	if op.Target == nil {
		return operation.Remainder{}
	}
	if op.Committed || op.FailedRecheck() || op.EarlierFailure().Held {
		return h.holdFailed(ctx, op)
	}
	// A hook's pod must not work on a node that takes pods again.
	if op.Drain != nil && !fsm.Overdue(ctx) {
		if hooks := h.WithdrawHookJobs(ctx, op); len(hooks.Pending) > 0 {
			return operation.Remainder{Pending: hooks.Pending}
		}
	}
	err := operation.IgnoreGone(h.EditNode(ctx, op, *op.Target, func(node *corev1.Node) {
		marks.LiftAll(node, op.Owner())
		// The hold is ours if we were killed between placing it and saving Succeeded.
		if hold, _ := marks.HoldOf(node); hold.UID == op.UID {
			marks.ReleaseHold(node)
		}
		marks.EndMaintenance(node, op.Now)
	}))
	if err != nil {
		return operation.NotUndone("Node", string(op.Target.Name), "may still be cordoned: %v", err)
	}
	return operation.Remainder{}
}

// holdFailed leaves the node cordoned under a Failed hold, even if it had returned to service.
// The hold also keeps autoscalers and health checks from removing the node, so that someone can inspect it.
func (h *Handlers) holdFailed(ctx context.Context, op *operation.Operation) operation.Remainder {
	putHold := func(cordon ...marks.Mark) error {
		return operation.IgnoreGone(h.EditNode(ctx, op, *op.Target, func(node *corev1.Node) { putFailedHold(op, node, cordon) }))
	}
	err := putHold(marks.OutOfService...)
	if err == nil {
		return operation.Remainder{}
	}
	// If only the cordon is refused, the hold still keeps other operations off the node.
	if err := putHold(); err != nil {
		return operation.NotUndone("Node", string(op.Target.Name), "could not be given its Failed hold: %v", err)
	}
	return operation.NotUndone("Node", string(op.Target.Name), "has a Failed hold, but may not be cordoned: %v", err)
}

func putFailedHold(op *operation.Operation, node *corev1.Node, cordon []marks.Mark) {
	hold := op.NewHold(marks.Failed)
	hold.MayRunPods = !node.Spec.Unschedulable || !marks.HasCondition(node, corev1.NodeDrained)
	if earlier, _ := marks.HoldOf(node); earlier.Cause == marks.Failed && !op.Committed && !op.FailedRecheck() {
		// This attempt has found nothing new, so the earlier hold stays and takes over our marks.
		hold.Cause = marks.Drained
	}
	marks.Place(node, op.Owner(), slices.Concat(cordon, marks.ScaleDownProtection, marks.RepairProtection(node))...)
	marks.PutHold(node, hold)
	if op.Spec.Type == v1alpha1.Upgrade && (op.Committed || op.RanChecksOnly()) {
		op.AddPendingChecks(&node.ObjectMeta)
	}
	marks.EndMaintenance(node, op.Now)
}
