package member

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/internal/database/members"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
	"github.com/nodeops-dev/nodeops/phases/internal/operation"
)

// HoldDrained puts a Drained hold on the member's pod. It does nothing if the pod is gone, or was replaced by one that is in service.
func (h *Handlers) HoldDrained(ctx context.Context, op *operation.Operation) error {
	return h.finish(ctx, op, func(ctx context.Context, s *Subject) error {
		if !s.member.Quiesced() {
			return nil
		}
		return s.member.HoldDrained(ctx, op.NewHold(marks.Drained))
	})
}

// FinishUpgrade restores the update strategy once every member has the new image.
func (h *Handlers) FinishUpgrade(ctx context.Context, op *operation.Operation) error {
	return h.finish(ctx, op, func(ctx context.Context, s *Subject) error { return s.member.Rack.RestoreStrategy(ctx) })
}

// SettleSnapshots deletes the snapshots of all members, if this operation has completed the upgrade of the
// database. Until then any member may have to be rolled back, so it lists its own snapshots to be deleted later.
func (h *Handlers) SettleSnapshots(ctx context.Context, op *operation.Operation) error {
	return h.finish(ctx, op, func(ctx context.Context, s *Subject) error {
		if _, can := s.cluster.DB.(database.Snapshotter); !can {
			return nil
		}
		if s.cluster.Observe(ctx); op.Member.Snapshot == "" {
			return s.cluster.DeleteSpentSnapshots(ctx)
		}
		return s.cluster.KeepSnapshots(ctx, op.Member.Snapshot, s.upgradedMembers()...)
	})
}

// finish runs a last action on the member. The work has succeeded by now, so it ignores an [fsm.Refusal],
// such as the one for a member that is gone.
func (h *Handlers) finish(ctx context.Context, op *operation.Operation, action func(context.Context, *Subject) error) error {
	return ignoreRefusal(retry.RetryOnConflict(retry.DefaultRetry, func() error { return h.withTarget(ctx, op, action) }))
}

func ignoreRefusal(err error) error {
	if operation.Refused(err) {
		return nil
	}
	return err
}

// ReleaseFailedHold removes the hold that an earlier attempt left on the member.
func (h *Handlers) ReleaseFailedHold(ctx context.Context, op *operation.Operation) error {
	return members.SetFailedHold(ctx, h.Live, databaseKey(op), op.Spec.Member.Name, nil)
}

// ClearPassedChecks updates the list of pending checks that an earlier attempt left on the DatabaseCluster.
// It removes the checks that have now passed.
func (h *Handlers) ClearPassedChecks(ctx context.Context, op *operation.Operation) error {
	if op.Upgrade == nil {
		return nil
	}
	return h.annotateDatabase(ctx, op, op.RemovePassedChecks)
}

func (h *Handlers) annotateDatabase(ctx context.Context, op *operation.Operation, change func(*metav1.ObjectMeta)) error {
	return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		before := &v1alpha1.DatabaseCluster{}
		if err := h.Live.Get(ctx, databaseKey(op), before); err != nil {
			return err
		}
		after := before.DeepCopy()
		if change(&after.ObjectMeta); equality.Semantic.DeepEqual(before.Annotations, after.Annotations) {
			return nil
		}
		return h.Live.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}), client.FieldOwner(marks.FieldManager))
	}))
}
