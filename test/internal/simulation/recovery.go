package simulation

import (
	"regexp"
	"slices"
	"time"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

const (
	// maxFaultEffect is longer than any fault lasts, plus the longest back-off after it.
	maxFaultEffect = 2 * time.Minute
	// idleTimeout is longer than every fallback timer of the controller.
	idleTimeout = 35 * time.Second
)

// runRecoveryPeriod lets everything finish, with no faults. An operation or request that needs a person must
// say so truthfully. It is then retried or cancelled.
func (r *run) runRecoveryPeriod() {
	r.faultFreeSince = time.Now().Add(maxFaultEffect + r.clockSetBack)
	r.runUntilIdle()
	r.checkWaitsNeedAPerson()
	r.checkIdlePolicy()
	r.checkIdleGate()
	if r.chance(0.5) {
		r.checkRestartChangesNothing()
	}
	// Submit one more. With no faults, a watch or a known time must end each of its waits.
	r.submitRandomWork()
	for _, request := range r.requests() {
		if (request.Status.Failed > 0 || request.Status.HealthCheckFailure != nil) && r.chance(0.5) {
			change(r, "retry", request, func(q *v1alpha1.NodeOperationRequest) { q.Spec.Retry++ })
		}
	}
	r.runUntilIdle()
	r.checkWaitsNeedAPerson()
	r.cancelAll()
	r.runUntilIdle()
	r.checkAllFinished()
	r.checkNothingIsLeft()
	r.checkDeletingChangesNothing()
}

// runUntilIdle returns once no operation runs, and nothing has changed for longer than any fallback timer.
func (r *run) runUntilIdle() {
	for r.Broken == nil {
		r.runUntil(time.Now().Add(5 * time.Second))
		r.checkWaitsAreExplained()
		if time.Since(r.changedAt) < idleTimeout || r.hasPendingEvents() {
			continue
		}
		next := r.withAnnouncedEnds(r.nextDeadline())
		if next.IsZero() {
			return
		}
		// Skip ahead to the deadline, since hours of polling would show nothing new. The controller sees this as a
		// time in which its process was not scheduled.
		if wait := next.Sub(r.leader.Now()); wait > 0 && len(r.tasks) == 0 {
			r.tracef("nothing happens for %s", wait.Round(time.Second))
			sleepUntil(time.Now().Add(wait))
		}
	}
}

// hasPendingEvents reports whether a fault can still take effect, or the world is still changing.
func (r *run) hasPendingEvents() bool {
	return time.Now().Before(r.faultFreeSince) || len(r.timers) > 0 || r.leader == nil || r.worldDue.After(time.Now().Add(time.Second)) ||
		slices.ContainsFunc(r.calls, func(c *call) bool { return c.inFlight })
}

// nextDeadline returns the earliest deadline of a running operation, by the leader's clock, or zero if there
// is none.
func (r *run) nextDeadline() (next time.Time) {
	for _, op := range r.active() {
		if op.Status.Deadline == nil {
			r.violate(hasDeadline, "%s stays in %s with no deadline, though nothing is paused", op.Name, op.Status.Phase)
			break
		}
		if next = earlier(next, op.Status.Deadline.Time); r.leader.Since(op.Status.Deadline.Time) > 2*idleTimeout && time.Since(r.changedAt) > 2*idleTimeout {
			r.violate(hasDeadline, "%s is still in %s long after its deadline: %s", op.Name, op.Status.Phase, op.Status.Message)
		}
	}
	return next
}

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ`)

// withAnnouncedEnds moves next earlier, if a status message says that an interval, a soak or a cure period ends sooner.
// Such a wait can last for hours, if the leader that began it had a fast clock.
func (r *run) withAnnouncedEnds(next time.Time) time.Time {
	add := func(reason v1alpha1.Reason, message string) {
		end, err := time.Parse(time.RFC3339, timestamp.FindString(message))
		timed := reason == v1alpha1.ReasonInterval || reason == v1alpha1.ReasonSoaking || reason == v1alpha1.ReasonAwaitingCure
		if timed && err == nil && end.After(r.leader.Now()) {
			next = earlier(next, end)
		}
	}
	for _, request := range r.requests() {
		add(request.Status.Reason, request.Status.Message)
	}
	if policy := r.policy(); policy != nil {
		add(policy.Status.Reason, policy.Status.Message)
	}
	return next
}

func (r *run) cancelAll() {
	if policy := r.policy(); policy != nil {
		r.suspend(policy, true)
	}
	for _, request := range r.requests() {
		if !request.Status.Phase.Finished() {
			r.cancel(request.Name)
		}
	}
	for _, op := range r.operations() {
		if !op.Status.Phase.Finished() && op.Request() == nil {
			r.cancel(op.Name)
		}
	}
}
