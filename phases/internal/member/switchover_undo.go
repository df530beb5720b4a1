package member

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/phases/internal/operation"
)

// onlyCopy begins each warning about the old primary of a switchover that has not passed its check.
const onlyCopy = "may have the only copy of some writes, so keep its volume"

var errReplicaNotRepointed = errors.New("a replica may not be replicating from it; if so, run a Join on that replica")

// EndSwitchover returns the undo step that abandons a switchover that is known to have promoted no member, and finishes any other.
func (h *Handlers) EndSwitchover(table *SwitchoverTable) operation.UndoStep {
	return func(ctx context.Context, op *operation.Operation) operation.Remainder {
		if op.Switchover == nil {
			// The rollback writes its list anew, so repeat what an earlier pass has noted there.
			return operation.Remainder{Kept: lo.Filter(op.Leftovers, func(l v1alpha1.Leftover, _ int) bool { return strings.HasPrefix(l.Message, onlyCopy) })}
		}
		before := *op.Switchover
		var err error
		if before.Step == v1alpha1.Fencing {
			err = h.abandonSwitchover(ctx, op)
		} else {
			err = h.stepSwitchover(ctx, op, table)
		}
		oldPrimary := string(before.Namespace) + "/" + string(before.From)
		if refusal, ok := errors.AsType[*fsm.Refusal](err); ok && refusal.Reason == string(v1alpha1.ReasonSwitchoverUnverified) {
			// The operation keeps the cause that began the rollback, so only a leftover can tell of this.
			op.Leftovers = operation.Leftover("Pod", oldPrimary, "%s: %v", onlyCopy, refusal.Cause)
		}
		if op.Switchover == nil || *op.Switchover != before || apierrors.IsConflict(err) {
			return operation.Remainder{NeedsCheckpoint: true}
		}
		left := operation.Leftover("DatabaseCluster", switchoverKey(op).String(), "may have no primary: the switchover from %s to %s stopped at %s: %v", before.From, before.To, before.Step, err)
		if errors.Is(err, errReplicaNotRepointed) {
			left[0].Message = fmt.Sprintf("has %s as its primary again, but %v", before.From, err)
		}
		if errors.Is(err, errNoDatabase) {
			return operation.Remainder{Kept: left}
		}
		if before.Step != v1alpha1.Fencing && fsm.Overdue(ctx) {
			// The rollback gives up now, and the candidate may have been promoted without a check.
			detail := fmt.Sprintf("the switchover to %s was never checked", before.To)
			if err := h.holdOldPrimary(ctx, op); err != nil {
				detail += fmt.Sprintf(", and the pod could not be given its hold: %v", err)
			}
			left = append(operation.Leftover("Pod", oldPrimary, "%s: %s", onlyCopy, detail), left...)
		}
		return operation.Remainder{Pending: left}
	}
}

// abandonSwitchover gives the writes back to the old primary. That is safe only if no promotion has happened.
func (h *Handlers) abandonSwitchover(ctx context.Context, op *operation.Operation) error {
	s, err := h.openSwitchover(ctx, op)
	if err != nil {
		return err
	}
	defer s.cluster.Close()
	if s.cluster.OperatorMovesPrimary() {
		if err = s.from.SetDemotion(ctx, false); err == nil {
			op.Switchover = nil
		}
		return err
	}
	if err := s.driver.Unfence(ctx, s.from.Member); err != nil {
		return err
	}
	if err := s.cluster.MoveRole(ctx, s.to, s.from); err != nil {
		return err
	}
	// Only the candidate can have been detached, so another member that is down does not matter.
	if err = s.driver.Repoint(ctx, s.from.Member); database.Is(err, v1alpha1.ReasonMemberUnreachable) {
		s.cluster.Observe(ctx)
		if s.to == nil || s.to.Problem() == nil || s.to.Problem().Reason == v1alpha1.ReasonReplicationLag {
			err = nil
		}
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errReplicaNotRepointed, err)
	}
	op.Switchover = nil
	return nil
}
