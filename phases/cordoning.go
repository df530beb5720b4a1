package phases

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/marks"
)

// evacuationStep is a handler that works on a cordoned node.
type evacuationStep func(ctx context.Context, op *Operation, node *corev1.Node) (fsm.Outcome, error)

// evacuating checks before every pass that the node is still ours and still
// cordoned, or evicted pods could land back on it.
func (h *handlers) evacuating(step evacuationStep) handler {
	return func(ctx context.Context, op *Operation) (fsm.Outcome, error) {
		node, err := h.target(ctx, op)
		// The first time, the marks that the cache shows may be a hold's that a Join has just released.
		if err == nil && (op.Drain == nil || !marks.AllOn(node, op.evacuationMarks())) {
			err = h.takeOutOfService(ctx, op)
		}
		outcome := fsm.Outcome{}
		if err == nil {
			outcome, err = step(ctx, op, node)
		}
		if errors.Is(err, marks.ErrGone) && op.Spec.Type.Removes() {
			// There is no Node left to drain, but its machine must not be leaked.
			return h.abandonPods(ctx, op)
		}
		return outcome, err
	}
}

// abandonPods puts back what a drain took from pods, which run on if a namesake registers before they are collected.
func (h *handlers) abandonPods(ctx context.Context, op *Operation) (fsm.Outcome, error) {
	if wait, ended := h.endSurges(ctx, op); !ended {
		return wait, nil
	}
	if left := h.restoreLabels(ctx, op).pending; len(left) > 0 {
		return fsm.Outcome{}, errors.New(describe(left[0]))
	}
	return done()
}

func (h *handlers) takeOutOfService(ctx context.Context, op *Operation) error {
	return h.edit(ctx, *op.Target, func(node *corev1.Node) {
		if op.Drain != nil && !marks.ExcludeFromBalancers.On(node) {
			// Someone has let the traffic back in, so loadBalancerDelay starts again.
			op.Drain.CordonedAt = metav1.NewTime(op.Now)
		}
		if op.Drain == nil || !node.Spec.Unschedulable {
			op.signalDraining(node)
		}
		marks.Place(node, op.owner(), op.evacuationMarks()...)
	})
}

// evacuationMarks has no shield for a Drain, whose node an autoscaler is welcome to.
func (op *Operation) evacuationMarks() []marks.Mark {
	if op.Spec.Type == v1alpha1.Drain {
		return marks.OutOfService
	}
	return slices.Concat(marks.OutOfService, marks.Shield)
}

// cordon takes stock of the pods, now that no more should come.
func (h *handlers) cordon(ctx context.Context, op *Operation, node *corev1.Node) (fsm.Outcome, error) {
	if op.Drain == nil {
		op.Drain = &v1alpha1.DrainRecord{CordonedAt: metav1.NewTime(op.Now)}
	}
	stock, err := h.watchedStock(ctx, op, node)
	if err != nil {
		return fsm.Outcome{}, err
	}
	return fsm.Fire(fsm.Done, fsm.Report{Progress: stock.progress}), nil
}

// keepingEmpty keeps the node cordoned and empty through rows that are about something else.
func (h *handlers) keepingEmpty(rows []row) []row {
	for i := range rows {
		run := rows[i].Run
		rows[i].Run = h.evacuating(h.whileEmpty(func(ctx context.Context, op *Operation, _ *corev1.Node) (fsm.Outcome, error) {
			return run(ctx, op)
		}))
	}
	return rows
}
