package phases

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
)

// handOverLate does for a member that HandingOver did not see what that phase
// would have, and is Done if there is none. The pod watch may have been behind,
// or the member may have come past a cordon that someone lifted.
func (h *handlers) handOverLate(ctx context.Context, op *Operation, s *stock) (fsm.Outcome, error) {
	aboard, err := h.membersAmong(ctx, op, func() ([]*corev1.Pod, error) {
		return slices.DeleteFunc(slices.Clone(s.pods), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }), nil
	})
	if err != nil {
		return fsm.Outcome{}, fmt.Errorf("find the database members on %s: %w", s.node.Name, err)
	}
	late := slices.DeleteFunc(slices.Clone(aboard), func(m v1alpha1.MovedMember) bool { return slices.Contains(op.Moved, m) })
	if len(late) == 0 {
		return done()
	}
	if outcome, err := h.handOver(ctx, op, s.node, aboard); err != nil || !outcome.Fires(fsm.Done) {
		return outcome, err
	}
	op.Moved = append(op.Moved, late...)
	return fsm.Checkpoint(), nil
}

// switchable lets a switchover that begins in the row come before all else, as it does in HandingOver.
func (h *handlers) switchable(r *row) {
	if r.Run = h.switchingOr(r.Run); r.PointOfNoReturn != nil {
		r.PointOfNoReturn = h.switchingOr(r.PointOfNoReturn)
	}
	if r.Uninterruptible == nil {
		r.Uninterruptible = switching
	}
}
