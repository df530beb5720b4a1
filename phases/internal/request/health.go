package request

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/rollout/admission"
	"github.com/nodeops-dev/nodeops/internal/rollout/check"
	"github.com/nodeops-dev/nodeops/internal/text"
)

// health sums up the health checks in one step.
type health struct {
	// wait describes the worst of the checks that do not pass. It is zero if all pass.
	wait  admission.Wait
	worst int
	// unanswered is set if some check has no result, and broken if that is for more than its first evaluation.
	unanswered, broken bool
	// changesAt is when a tolerateFor or a for runs out, or zero.
	changesAt time.Time
}

// severity ranks the states of a health check, to choose the one that the message describes.
var severity = map[v1alpha1.HealthCheckState]int{v1alpha1.HealthCheckStabilizing: 1, v1alpha1.HealthCheckUnknown: 2, v1alpha1.HealthCheckFailing: 3}

// WatchHealth records the state of each health check, and the first that fails for longer than it may.
// Only a retry clears that failure. It stays when the check passes again, and when the check is removed.
func WatchHealth(_ context.Context, r *Request) (fsm.Outcome, error) {
	failingSince := map[string]*metav1.Time{}
	if failure := r.HealthCheckFailure; failure != nil && r.Object.Spec.Retry > failure.Retry {
		// The retry also gives each check its whole tolerateFor again.
		r.HealthCheckFailure, r.HealthChecks = nil, nil
	}
	for _, status := range r.HealthChecks {
		failingSince[status.Name] = status.FailingSince
	}
	r.HealthChecks, r.health = nil, health{}
	for i := range r.Object.Spec.HealthChecks {
		spec, result := &r.Object.Spec.HealthChecks[i], check.Result{Cause: check.Pending}
		if i < len(r.CheckResults) {
			result = r.CheckResults[i]
		}
		status := v1alpha1.HealthCheckStatus{Name: spec.Name, FailingSince: failingSince[spec.Name]}
		if wait := r.judge(spec, result, &status); severity[status.State] > r.health.worst {
			r.health.wait, r.health.worst = wait, severity[status.State]
		}
		r.HealthChecks = append(r.HealthChecks, status)
	}
	return done, nil
}

// judge updates the status of one check from its result, and returns what the request must wait for because of it.
func (r *Request) judge(spec *v1alpha1.HealthCheck, result check.Result, status *v1alpha1.HealthCheckStatus) admission.Wait {
	switch result.State {
	case check.Failing:
		return r.judgeFailing(spec, result, status)
	case check.Passing:
		status.State, status.FailingSince = v1alpha1.HealthCheckPassing, nil
		passed, left := result.Passed(spec.For.Value(), time.Time{}, r.Now)
		if passed {
			return admission.Wait{}
		}
		status.State, r.health.changesAt = v1alpha1.HealthCheckStabilizing, fsm.Earliest(r.health.changesAt, r.Now.Add(left))
		return admission.Waitf(v1alpha1.ReasonHealthCheckStabilizing, "health check %s passes, but must pass for %s without a break", spec.Name, spec.For)
	}
	// failingSince is kept. A check that fails and times out in turns has not recovered.
	if r.health.unanswered = true; result.Cause == check.Pending {
		status.State = v1alpha1.HealthCheckStabilizing
		return admission.Waitf(v1alpha1.ReasonHealthCheckStabilizing, "waiting for the first result of health check %s", spec.Name)
	}
	status.State, r.health.broken = v1alpha1.HealthCheckUnknown, true
	return admission.Waitf(v1alpha1.ReasonHealthCheckUnknown, "health check %s cannot be evaluated: %s", spec.Name, result.Message)
}

func (r *Request) judgeFailing(spec *v1alpha1.HealthCheck, result check.Result, status *v1alpha1.HealthCheckStatus) admission.Wait {
	if status.State = v1alpha1.HealthCheckFailing; status.FailingSince == nil {
		status.FailingSince = &metav1.Time{Time: ceilSecond(r.Now)}
	}
	haltsAt := status.FailingSince.Add(spec.TolerateFor.Value())
	if spec.TolerateFor != "" && r.Now.Before(haltsAt) {
		r.health.changesAt = fsm.Earliest(r.health.changesAt, haltsAt)
	} else if r.HealthCheckFailure == nil {
		r.HealthCheckFailure = &v1alpha1.HealthCheckFailure{
			Name: spec.Name, Message: text.Line(result.Message, v1alpha1.MaxTroubleLength),
			At: metav1.NewTime(r.Now.Truncate(time.Second)), Retry: r.Object.Spec.Retry,
		}
	}
	return admission.Waitf(v1alpha1.ReasonHealthCheckFailing, "health check %s is failing: %s; the request halts at %s unless it passes",
		spec.Name, result.Message, formatTime(haltsAt))
}

// ceilSecond rounds up to the precision of a time in status, so that a wait that starts then is never cut short.
func ceilSecond(t time.Time) time.Time { return t.Add(time.Second - 1).Truncate(time.Second) }

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
