package member

import (
	"context"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/database/members"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
	"github.com/nodeops-dev/nodeops/phases/internal/operation"
)

// HoldFailed puts a Failed hold on the member. That keeps operations off the other members until a person has looked.
func (h *Handlers) HoldFailed(ctx context.Context, op *operation.Operation) operation.Remainder {
	if !op.Committed {
		return operation.Remainder{}
	}
	return pendingIf(h.setFailedHold(ctx, op), op, "is out of service, but could not be given its Failed hold")
}

func (h *Handlers) setFailedHold(ctx context.Context, op *operation.Operation) error {
	return members.SetFailedHold(ctx, h.Live, databaseKey(op), op.Spec.Member.Name, new(op.NewHold(marks.Failed)))
}

// pendingIf lists the member's pod as not yet undone, if there is an error.
func pendingIf(err error, op *operation.Operation, message string) operation.Remainder {
	if err == nil {
		return operation.Remainder{}
	}
	return operation.NotUndone("Pod", op.Spec.Member.String(), "%s: %v", message, err)
}

// RecordPendingChecks lists the checks that a member has not passed. It also puts a
// hold on a member that was returned to service, and has now failed its checks again.
func (h *Handlers) RecordPendingChecks(ctx context.Context, op *operation.Operation) operation.Remainder {
	if !op.Committed && !op.FailedRecheck() {
		return operation.Remainder{}
	}
	err := h.annotateDatabase(ctx, op, op.AddPendingChecks)
	if err == nil && !op.Committed && !op.EarlierFailure().Held {
		err = h.setFailedHold(ctx, op)
	}
	return pendingIf(err, op, "has not passed its checks, and that could not be recorded on its DatabaseCluster")
}

// undoCommitted runs an undo on the member, if the operation has passed its point of no return. The undo returns what it keeps for good.
func (h *Handlers) undoCommitted(ctx context.Context, op *operation.Operation, undo func(*members.Cluster, *members.Member) ([]v1alpha1.Leftover, error)) (left operation.Remainder) {
	if !op.Committed {
		return left
	}
	err := h.withTarget(ctx, op, func(_ context.Context, s *Subject) (err error) {
		left.Kept, err = undo(s.cluster, s.member)
		return err
	})
	left.Add(pendingIf(ignoreRefusal(err), op, "and its StatefulSet may still have the changes that nodeops made"))
	return left
}

// RestoreStatefulSet restores the image and the update strategy, as far as that restarts no member.
func (h *Handlers) RestoreStatefulSet(ctx context.Context, op *operation.Operation) operation.Remainder {
	return h.undoCommitted(ctx, op, func(c *members.Cluster, m *members.Member) ([]v1alpha1.Leftover, error) {
		if err := m.Rack.RevertImage(ctx); err != nil {
			return nil, err
		}
		if err := m.Rack.CheckNoRollout(); err != nil && m.Rack.UpgradeUnfinished() {
			return nil, err
		}
		if err := m.Rack.RestoreStrategy(ctx); err != nil || !m.Rack.UpgradeUnfinished() {
			return nil, err
		}
		return operation.Leftover("StatefulSet", c.Namespace+"/"+m.Rack.Name, "keeps the update strategy OnDelete, because Kubernetes would otherwise restart the other members on %s", m.Rack.Image()), nil
	})
}

// UndoLeaving unmarks a member that is healthy and has not left. It lists any other as left over, unless its rack has shrunk.
func (h *Handlers) UndoLeaving(ctx context.Context, op *operation.Operation) operation.Remainder {
	if Delegated(ctx, op) {
		return operation.Remainder{} // The marks are scylla-operator's.
	}
	return h.undoCommitted(ctx, op, func(c *members.Cluster, m *members.Member) ([]v1alpha1.Leftover, error) {
		left, err := m.HasLeft(ctx)
		if err != nil {
			return nil, err
		}
		if c.Observe(ctx); !left && m.State.Answers && m.State.Problem == nil {
			return nil, m.UnmarkLeaving(ctx)
		}
		if m.Exists() {
			return operation.Leftover("Pod", op.Spec.Member.String(), "may have left the database, but its StatefulSet has not been scaled down; run the Decommission again"), nil
		}
		return nil, m.Rack.RestoreRetention(ctx)
	})
}

// ReportSnapshot lists the snapshot of an upgrade that failed, which is kept so that a person can restore it.
func ReportSnapshot(ctx context.Context, op *operation.Operation) operation.Remainder {
	switch tag := op.Member.Snapshot; {
	case tag == "":
		return operation.Remainder{}
	case Delegated(ctx, op):
		return operation.Remainder{Kept: operation.Leftover("Snapshot", tag, "is kept on the members of %s", databaseKey(op))}
	default:
		return operation.Remainder{Kept: operation.Leftover("Snapshot", tag, "is kept on %s", op.Spec.Member)}
	}
}

// DeleteUnusedCopy deletes the copy of the StatefulSet, unless the migration has begun. Then the next attempt needs it.
func (h *Handlers) DeleteUnusedCopy(ctx context.Context, op *operation.Operation) operation.Remainder {
	if op.Member.Layout == nil {
		return operation.Remainder{} // The layout was there already, and only the checks ran.
	}
	name, _, _ := members.SplitName(op.Spec.Member.Name)
	name = string(op.Spec.Member.Namespace) + "/" + members.CopyName(name)
	if op.Committed || op.Member.Layout.Resumed {
		return operation.Remainder{Kept: operation.Leftover("ConfigMap", name, "has a copy of the StatefulSet; run the same Upgrade again to finish the migration")}
	}
	err := h.withTarget(ctx, op, func(ctx context.Context, s *Subject) error {
		return s.member.Rack.DeleteCopy(ctx, op.Member.Layout.CopyUID)
	})
	if ignoreRefusal(err) != nil {
		return operation.NotUndone("ConfigMap", name, "could not be deleted: %v", err)
	}
	return operation.Remainder{}
}
