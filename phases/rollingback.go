package phases

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/job"
	"github.com/nodeops-dev/nodeops/internal/marks"
)

// undoTimeout keeps one step that hangs from using up the others' time.
const undoTimeout = 12 * time.Second

// An undoStep undoes one kind of thing, if the operation did it.
type undoStep func(ctx context.Context, op *Operation) undone

// undone is what an undoStep has left. The zero value is nothing.
type undone struct {
	// pending may go at a later try, and kept is left for good.
	pending, kept []v1alpha1.Leftover
	// unsaved is set when the record must be saved before the step goes on.
	unsaved bool
}

func leftover(kind, name, format string, args ...any) []v1alpha1.Leftover {
	return []v1alpha1.Leftover{{Kind: kind, Name: name, Message: fmt.Sprintf(format, args...)}}
}

func stillThere(kind, name, format string, args ...any) undone {
	return undone{pending: leftover(kind, name, format, args...)}
}

func describe(left v1alpha1.Leftover) string { return left.Kind + " " + left.Name + " " + left.Message }

func awaitUndoing(pending []v1alpha1.Leftover) fsm.Outcome {
	return fsm.Wait(report(v1alpha1.ReasonUndoing, "%s", describe(pending[0])))
}

func (u *undone) add(other undone) {
	u.pending, u.kept = append(u.pending, other.pending...), append(u.kept, other.kept...)
	u.unsaved = u.unsaved || other.unsaved
}

// rollBack tries every step on every pass, so that one that cannot succeed holds up no other.
func rollBack(steps []undoStep) handler {
	return func(ctx context.Context, op *Operation) (fsm.Outcome, error) {
		var left undone
		// Validating changes nothing.
		if op.Cause.Phase != v1alpha1.PhaseValidating {
			for _, step := range steps {
				stepCtx, cancel := context.WithTimeout(ctx, undoTimeout)
				left.add(step(stepCtx, op))
				cancel()
				if left.unsaved {
					return fsm.Checkpoint(), nil
				}
			}
		}
		if len(left.pending) > 0 && !fsm.Overdue(ctx) {
			return awaitUndoing(left.pending), nil
		}
		op.Leftovers = slices.Concat(left.pending, left.kept)
		cause := fsm.Report{Reason: string(op.Cause.Reason), Message: op.Cause.Message}
		if len(op.Leftovers) > 0 {
			cause.Message += "; left over: " + describe(op.Leftovers[0])
		}
		if fsm.Event(op.Cause.Event) == fsm.Cancelled && len(left.pending) == 0 {
			return fsm.Fire(withdrawn, cause), nil
		}
		return fsm.Fire(fsm.Failed, cause), nil
	}
}

// withdrawJobs goes by the spec and not the record, which lacks a Job that was made just before a crash.
func (h *handlers) withdrawJobs(ctx context.Context, op *Operation) undone {
	var orders []job.Order
	if op.Spec.Upgrade != nil && op.Target != nil {
		order := op.upgradeOrder()
		_, err := marks.Get(ctx, h.Live, *op.Target)
		order.NodeAbsent = errors.Is(err, marks.ErrGone)
		orders = append(orders, order)
	}
	for _, hook := range op.Spec.Hooks {
		if hook.Job != nil && hook.At != v1alpha1.OnRollback {
			orders = append(orders, op.hookOrder(hook))
		}
	}
	var left undone
	for _, order := range orders {
		running, err := h.Jobs.Withdraw(ctx, order)
		if err != nil {
			left.add(stillThere("Job", order.Name(), "may still run: %v", err))
		}
		// After the reboot that it asked for, a Job can show as running for minutes.
		if running && op.Cause.Phase == v1alpha1.PhaseUpgrading {
			left.kept = append(left.kept, leftover("Job", order.Name(), "still runs, and is not killed halfway; see %s", h.Jobs.Logs(order.Name()))...)
		}
	}
	return left
}

// runRollbackHooks goes on past a hook that has failed for good.
func (h *handlers) runRollbackHooks(ctx context.Context, op *Operation) undone {
	var left undone
	for _, hook := range op.hooksDue(v1alpha1.OnRollback) {
		obstacle, err := h.runHook(ctx, op, hook)
		switch {
		case refused(err):
			left.kept = append(left.kept, leftover("Hook", hook.Name, "has failed: %v", err)...)
			continue
		case err != nil:
			left.add(stillThere("Hook", hook.Name, "has not passed: %v", err))
		case obstacle != nil:
			left.add(stillThere("Hook", hook.Name, "has not passed: %s", obstacle.Message))
		default:
			left.unsaved = true
		}
		break
	}
	return left
}
