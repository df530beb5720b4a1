package controllers

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/text"
)

func controlsOf(op *v1alpha1.NodeOperation, frozen bool) controls {
	wishes := controls{
		Pause:       op.Spec.Paused || frozen,
		PauseReport: fsm.Report{Reason: string(v1alpha1.ReasonPaused), Message: "spec.paused is set"},
		Cancel:      op.Spec.Cancel || op.DeletionTimestamp != nil,
		Timeouts:    durations(op.Spec.Timeouts),
		StuckAfter:  durations(op.Spec.StuckAfter),
	}
	if frozen {
		wishes.PauseReport = frozenReport
	}
	return wishes
}

func durations(byPhase map[v1alpha1.Phase]v1alpha1.Duration) map[v1alpha1.Phase]time.Duration {
	values := make(map[v1alpha1.Phase]time.Duration, len(byPhase))
	for phase, duration := range byPhase {
		values[phase] = duration.Value()
	}
	return values
}

// storeOperation completes the status of an operation whose Record a handler has just had.
func storeOperation(op *v1alpha1.NodeOperation, step result, wishes controls, now time.Time) {
	status := &op.Status
	status.Committed = step.State.Committed
	status.CancelIgnored = status.CancelIgnored || (wishes.Cancel && status.Committed)
	storeState(&status.PhaseStatus, step.State, op.Generation)
	setConditions(&status.PhaseStatus, step.State.Stuck(now), now)
	if step.Event != "" && len(status.History) < v1alpha1.MaxHistory {
		status.History = append(status.History, v1alpha1.PhaseEntry{Phase: status.Phase, StartedAt: metav1.NewTime(step.State.Since)})
	}
	// What blocked a phase that failed stays, for whoever asks why.
	if cause := status.Cause; step.Again && (cause == nil || fsm.Event(cause.Event) == fsm.Cancelled) {
		status.Blockers = nil
	}
	bound(&status.Record)
}

// bound cuts what is only there to be read, so that the status can be saved.
func bound(record *v1alpha1.Record) {
	record.Blockers = record.Blockers[:min(len(record.Blockers), v1alpha1.MaxBlockers)]
	for i := range record.Blockers {
		blocker := &record.Blockers[i]
		blocker.Name, blocker.Message = text.Line(blocker.Name, v1alpha1.MaxNameLength), message(blocker.Message)
		blocker.By = blocker.By[:min(len(blocker.By), v1alpha1.MaxBlockers)]
		for j, holder := range blocker.By {
			blocker.By[j] = text.Line(holder, v1alpha1.MaxHolderLength)
		}
	}
	record.Leftovers = record.Leftovers[:min(len(record.Leftovers), v1alpha1.MaxLeftovers)]
	for i := range record.Leftovers {
		leftover := &record.Leftovers[i]
		leftover.Name, leftover.Message = message(leftover.Name), message(leftover.Message)
	}
}

// announce tells of a change that has been saved.
func (r *operationReconciler) announce(ctx context.Context, before, op *v1alpha1.NodeOperation, step result) {
	was, is := &before.Status, &op.Status
	r.announcePhase(ctx, op, &was.PhaseStatus, &is.PhaseStatus)
	if is.CancelIgnored && !was.CancelIgnored {
		r.events.Eventf(op, nil, corev1.EventTypeWarning, "CancelIgnored", "Cancel", "the operation has passed its point of no return, and goes on to its end")
	}
	if step.Event == "" {
		return
	}
	spent := step.State.Since.Sub(loadState(before, &was.PhaseStatus).Since)
	r.metrics.PhaseEnded(op.Spec.Type, phaseOrPending(was.Phase), spent)
	if is.Phase.Finished() {
		r.metrics.Finished(op)
	}
	var left []string
	for _, leftover := range is.Leftovers {
		left = append(left, leftover.Kind+" "+leftover.Name+" "+leftover.Message)
	}
	if len(left) > 0 {
		// An operation that was deleted is about to take its status with it.
		ctrl.LoggerFrom(ctx).Info("leftovers", "what", left)
		r.events.Eventf(op, nil, corev1.EventTypeWarning, "Leftovers", "RollBack", "%s", message(strings.Join(left, "; ")))
	}
}

func phaseOrPending(phase v1alpha1.Phase) v1alpha1.Phase {
	if phase == "" {
		return v1alpha1.PhasePending
	}
	return phase
}
