package request_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/rollout/admission"
	"github.com/nodeops-dev/nodeops/internal/rollout/check"
	"github.com/nodeops-dev/nodeops/phases/request"
)

const (
	upToDate    = "status: {phase: Succeeded, reason: UpToDate}"
	canary      = "stages: [{nodes: 1, soak: 30m}]"
	approval    = "stages: [{nodes: 1, approval: true}]"
	both        = "stages: [{nodes: 1, soak: 30m, approval: true}]"
	errorsCheck = "healthChecks: [{name: errors, prometheus: {query: q}}]"
	tolerant    = "healthChecks: [{name: errors, prometheus: {query: q}, tolerateFor: 1m}]"
	watched     = canary + ", " + errorsCheck
	halted      = "healthCheckFailure: {name: errors, message: 3 series, at: '2026-01-01T11:00:00Z', retry: 1}"
)

var (
	canaryDone = children{"a": succeeded, "b": queued, "c": queued}
	oneQueued  = children{"a": queued}

	passing     = []check.Result{{State: check.Passing, Since: now}}
	failing     = []check.Result{{State: check.Failing, Message: "3 series"}}
	unavailable = []check.Result{{Cause: check.Unavailable, Message: "connection refused"}}
	unanswered  = []check.Result{{Cause: check.Pending}}
)

func ago(d time.Duration) string { return "'" + now.Add(-d).Format(time.RFC3339) + "'" }

// soaked returns the status of a soak that started, and was last watched, so long ago.
func soaked(started, lastWatched time.Duration) string {
	return fmt.Sprintf("rollout: {updated: 1, soak: {startedAt: %[1]s, endsAt: %[1]s, watchedAt: %s}}", ago(started), ago(lastWatched))
}

func accepted(targets int32, stage string) func(*request.Request, result) bool {
	return func(r *request.Request, _ result) bool { return r.Rollout.Accepted == targets && r.Stage == stage }
}

func wakesIn(d time.Duration) func(*request.Request, result) bool {
	return func(_ *request.Request, got result) bool { return got.WakeAt.Equal(now.Add(d)) }
}

func TestPendingRefusesBadStagesAndHealthChecks(t *testing.T) {
	runCases(t, v1alpha1.PhasePending, map[string]stepCase{
		"counts that do not rise": {spec: "stages: [{nodes: 2}, {nodes: 50%}, {nodes: 2}]", want: "Failed InvalidSpec: stages[2].nodes is 2, but must be more than 2"},
		"two halves":              {spec: "stages: [{nodes: 50%}, {nodes: 50%}]", want: "Failed InvalidSpec: stages[1].nodes is 50%"},
		"a count, then a share":   {spec: "stages: [{nodes: 200}, {nodes: 50%}]", want: "FanningOut"},
		"a bad expression":        {spec: "healthChecks: [{name: x, objects: {apiVersion: v1, kind: Node, expression: '1 +'}}]", want: "Failed InvalidSpec: healthChecks[0] (x): "},
	})
}

func TestAStageEnds(t *testing.T) {
	runCases(t, v1alpha1.PhaseRunning, map[string]stepCase{
		"the canary runs":           {spec: canary, children: children{"a": running, "b": queued}, want: "Running StageLimit: stage 1/2 allows 1 target"},
		"the canary has succeeded":  {spec: canary, children: canaryDone, want: "Soaking Soaking: stage 1/2 soaks for 30m"},
		"another still runs":        {spec: canary, children: children{"a": succeeded, "b": running, "c": queued}, want: "Running StageLimit"},
		"the canary was up to date": {spec: canary, children: children{"a": upToDate, "b": queued}, want: "Running OperationsRunning"},
		"the canary was cancelled":  {spec: canary, children: children{"a": "status: {phase: Cancelled}", "b": queued}, want: "Running OperationsRunning"},
		"the canary may fail":       {spec: canary + ", maxFailures: 1", children: children{"a": failed, "b": queued}, want: "Running OperationsRunning"},
		"the canary was deleted":    {spec: canary, status: "total: 2, rollout: {updated: 1}", children: oneQueued, want: "Soaking"},
		"the last target soaks":     {spec: "stages: [{nodes: 100%, soak: 1h}]", children: children{"a": succeeded, "b": upToDate}, want: "Soaking Soaking: stage 1/1"},
		"all were up to date":       {spec: both, children: children{"a": upToDate, "b": upToDate}, want: "Succeeded", check: accepted(0, "2/2")},
		"all have failed":           {spec: canary + ", maxFailures: 2", children: children{"a": failed, "b": failed}, want: "Failed", check: accepted(0, "1/2")},
		"no soak and no approval":   {spec: "stages: [{nodes: 1}, {nodes: 2}]", children: canaryDone, want: "Running", check: accepted(1, "2/3")},
		"no soak, and a bad check":  {spec: "stages: [{nodes: 1}], " + tolerant, results: failing, children: canaryDone, want: "Running HealthCheckFailing", check: accepted(0, "1/2")},
		"only an approval":          {spec: approval, children: canaryDone, want: "AwaitingApproval AwaitingStageApproval: stage 1/2 needs approval"},
		"an early approval":         {spec: approval, approved: []int32{1}, children: canaryDone, want: "Running", check: accepted(1, "2/2")},
		"a freeze":                  {spec: canary, children: canaryDone, frozen: true, want: "Running Frozen"},
		"no approval is asked for a stage that a retry would add to": {
			spec: "stages: [{nodes: 2, approval: true}], maxFailures: 1", children: children{"a": succeeded, "b": failed}, want: "Failed", check: accepted(0, "1/1"),
		},
		"a full stage ends though a target has failed": {
			spec: approval + ", maxFailures: 1", children: children{"a": succeeded, "b": failed}, want: "AwaitingApproval",
		},
		"an earlier soak is dropped": {
			spec: canary, status: soaked(time.Hour, 0), children: canaryDone, want: "Soaking",
			check: func(r *request.Request, _ result) bool { return r.Rollout.Soak == nil },
		},
		"the admitter's answer is old": {
			spec: canary, status: "rollout: {updated: 1, accepted: 1}", children: canaryDone, want: "Running OperationsRunning",
			queue: admission.Queue{Wait: admission.Waitf(v1alpha1.ReasonStageLimit, "full"), Idle: true},
		},
		"an invalid edit": {spec: "stages: [{nodes: 2}, {nodes: 1}]", children: oneQueued, want: "Running InvalidSpec: stages[1].nodes"},
	})
}

func TestSoaking(t *testing.T) {
	const restarted, continued = "Soaking Soaking: stage 1/2 soaks until 2026-01-01T12:30:00Z", "Soaking Soaking: stage 1/2 soaks until 2026-01-01T12:20:00Z"
	partWay, over := soaked(10*time.Minute, 0), soaked(30*time.Minute, 0)
	runCases(t, v1alpha1.PhaseSoaking, map[string]stepCase{
		"it starts":               {spec: canary, children: canaryDone, want: restarted, check: wakesIn(30 * time.Minute)},
		"it goes on":              {spec: watched, status: partWay, results: passing, children: canaryDone, want: continued, check: wakesIn(30 * time.Second)},
		"it goes on while paused": {spec: canary + ", paused: true", status: partWay, children: canaryDone, want: continued},
		"after a short outage": {
			spec: watched, status: soaked(10*time.Minute, 2*time.Minute), results: passing, children: canaryDone, want: continued,
			check: func(r *request.Request, _ result) bool { return r.Rollout.Soak.WatchedAt.Time.Equal(now) },
		},
		"after a long outage":       {spec: watched, status: soaked(time.Hour, 121*time.Second), results: passing, children: canaryDone, want: restarted},
		"an outage with no checks":  {spec: canary, status: soaked(time.Hour, time.Hour), children: canaryDone, want: "Running", check: accepted(1, "2/2")},
		"it ends":                   {spec: watched, status: over, results: passing, children: canaryDone, want: "Running", check: accepted(1, "2/2")},
		"it ends, and asks":         {spec: both, status: over, children: canaryDone, want: "AwaitingApproval", check: accepted(0, "1/2")},
		"it was made longer":        {spec: "stages: [{nodes: 1, soak: 50m}]", status: over, children: canaryDone, want: continued},
		"the stage was made larger": {spec: "stages: [{nodes: 2, soak: 30m}]", status: over, children: canaryDone, want: "Running", check: accepted(0, "1/2")},
		"the stages were removed":   {status: partWay, children: canaryDone, want: "Running", check: accepted(0, "")},
		"one more was updated":      {spec: canary, status: over, children: children{"a": succeeded, "b": succeeded, "c": queued}, want: restarted},
		"a check fails":             {spec: watched, status: over, results: failing, children: canaryDone, want: "Halted HealthCheckFailed", check: accepted(0, "1/2")},
		"a failure is tolerated":    {spec: canary + ", " + tolerant, status: over, results: failing, children: canaryDone, want: "Soaking HealthCheckFailing"},
		"too many have failed":      {spec: canary, status: partWay, children: children{"a": succeeded, "b": failed}, want: "Halted MaxFailures"},
		"no result since a restart": {
			spec: watched, status: soaked(time.Hour, time.Minute), results: unanswered, children: canaryDone, want: "Soaking HealthCheckStabilizing",
			check: func(r *request.Request, _ result) bool {
				return r.Rollout.Soak.WatchedAt.Time.Equal(now.Add(-time.Minute))
			},
		},
		"a check cannot be evaluated": {
			spec: watched, status: over, results: unavailable, children: canaryDone, want: "Soaking HealthCheckUnknown: health check errors cannot be evaluated: connection refused",
			check: func(r *request.Request, _ result) bool { return r.Rollout.Soak == nil },
		},
	})
}

func TestAwaitingApproval(t *testing.T) {
	over := soaked(time.Hour, time.Hour)
	runCases(t, v1alpha1.PhaseAwaitingApproval, map[string]stepCase{
		"it waits": {
			spec: both, status: over, children: canaryDone, approved: []int32{2},
			want:  "AwaitingApproval AwaitingStageApproval: stage 1/2 needs approval; 2 queued, 1 succeeded; to continue, run: kubectl nodeops approve roll",
			check: func(r *request.Request, _ result) bool { return r.Rollout.AwaitingApproval == 1 },
		},
		"it is approved":        {spec: both, status: over, children: canaryDone, approved: []int32{1}, want: "Running", check: accepted(1, "2/2")},
		"approval was removed":  {spec: canary, status: over, children: canaryDone, want: "Running", check: accepted(1, "2/2")},
		"a soak was added":      {spec: both, children: canaryDone, approved: []int32{1}, want: "Running", check: accepted(0, "1/2")},
		"a check fails":         {spec: approval + ", " + errorsCheck, results: failing, children: canaryDone, approved: []int32{1}, want: "Halted HealthCheckFailed"},
		"a check has no answer": {spec: approval + ", " + errorsCheck, results: unavailable, children: canaryDone, approved: []int32{1}, want: "AwaitingApproval HealthCheckUnknown"},
		"a stage that adds no node keeps its approval": {
			spec: "stages: [{nodes: 1, approval: true}, {nodes: 25%, approval: true}]", children: canaryDone, approved: []int32{1},
			want: "AwaitingApproval AwaitingStageApproval: stage 2/3",
		},
	})
}

func TestHealthChecks(t *testing.T) {
	failingFor := func(d time.Duration) string {
		return "healthChecks: [{name: errors, state: Failing, failingSince: " + ago(d) + "}]"
	}
	const two = "healthChecks: [{name: first, prometheus: {query: q}}, {name: second, prometheus: {query: r}}]"
	runCases(t, v1alpha1.PhaseRunning, map[string]stepCase{
		"no result yet": {spec: errorsCheck, results: unanswered, children: oneQueued, want: "Running HealthCheckStabilizing"},
		"it passes":     {spec: errorsCheck, results: passing, children: oneQueued, want: "Running OperationsRunning"},
		"not for long enough": {
			spec: "healthChecks: [{name: errors, prometheus: {query: q}, for: 2m}]", results: passing, children: oneQueued,
			want: "Running HealthCheckStabilizing: health check errors passes, but must pass for 2m", check: wakesIn(2 * time.Minute),
		},
		"it fails before the first start": {
			spec: errorsCheck + ", retry: 2", status: "observedRetry: 2", results: failing, children: oneQueued,
			want:  "Halted HealthCheckFailed: health check errors failed at 2026-01-01T12:00:00Z: 3 series; to continue",
			check: func(r *request.Request, _ result) bool { return r.HealthCheckFailure.Retry == 2 },
		},
		"it fails while paused and frozen": {spec: errorsCheck + ", paused: true", frozen: true, results: failing, children: oneQueued, want: "Halted"},
		"it fails while a write fails": {
			spec: errorsCheck + ", retry: 1", results: failing, children: children{"a": failed}, writeErr: errForbidden, want: "Running Retrying", writes: "create a",
			check: func(r *request.Request, _ result) bool { return r.HealthCheckFailure != nil },
		},
		"within tolerateFor": {spec: tolerant, status: failingFor(59 * time.Second), results: failing, children: oneQueued, want: "Running HealthCheckFailing", check: wakesIn(time.Second)},
		"past tolerateFor":   {spec: tolerant, status: failingFor(time.Minute), results: failing, children: oneQueued, want: "Halted HealthCheckFailed"},
		"it recovers in time": {
			spec: tolerant, status: failingFor(time.Hour), results: passing, children: oneQueued, want: "Running OperationsRunning",
			check: func(r *request.Request, _ result) bool { return r.HealthChecks[0].FailingSince == nil },
		},
		"no answer is no recovery": {
			spec: tolerant, status: failingFor(time.Hour), results: unavailable, children: oneQueued, want: "Running HealthCheckUnknown",
			check: func(r *request.Request, _ result) bool { return r.HealthChecks[0].FailingSince != nil },
		},
		"the worst is named":             {spec: two, results: []check.Result{unanswered[0], unavailable[0]}, children: oneQueued, want: "Running HealthCheckUnknown: health check second"},
		"no success without a result":    {spec: errorsCheck, results: unavailable, children: children{"a": succeeded}, want: "Running HealthCheckUnknown"},
		"it fails after the last target": {spec: errorsCheck, results: failing, children: children{"a": succeeded}, want: "Halted"},
	})
	const stays = "Halted HealthCheckFailed: health check errors failed at 2026-01-01T11:00:00Z"
	runCases(t, v1alpha1.PhaseHalted, map[string]stepCase{
		"the errors have gone":   {spec: errorsCheck + ", retry: 1", status: halted, results: passing, children: oneQueued, want: stays},
		"the check was removed":  {spec: "retry: 1, maxFailures: 5", status: halted, children: oneQueued, want: stays},
		"a retry":                {spec: errorsCheck + ", retry: 2", status: halted, results: passing, children: oneQueued, want: "Running"},
		"a retry that is early":  {spec: errorsCheck + ", retry: 2", status: halted, results: failing, children: oneQueued, want: "Halted HealthCheckFailed: health check errors failed at 2026-01-01T12:00:00Z"},
		"a retry tolerates anew": {spec: tolerant + ", retry: 2", status: halted + ", " + failingFor(time.Hour), results: failing, children: oneQueued, want: "Running"},
	})
}

func TestTheIntervalAndTheEstimate(t *testing.T) {
	started := func(status string) children {
		return children{"a": "status: {" + status + ", startedAt: " + ago(4*time.Minute) + "}", "b": queued}
	}
	runCases(t, v1alpha1.PhaseRunning, map[string]stepCase{
		"within the interval": {
			spec: "interval: 10m", children: started("phase: Succeeded, finishedAt: " + ago(time.Minute)),
			want: "Running Interval: interval is 10m, so the next operation may start at 2026-01-01T12:06:01Z",
			check: func(r *request.Request, got result) bool {
				return got.WakeAt.Equal(now.Add(6*time.Minute+time.Second)) && r.Rollout.LastStartedAt != nil && r.EstimatedFinishAt.Time.Equal(now.Add(9*time.Minute))
			},
		},
		"the last start was deleted": {spec: "interval: 10m", status: "rollout: {lastStartedAt: " + ago(time.Minute) + "}", children: oneQueued, want: "Running Interval"},
		"it was up to date":          {spec: "interval: 10m", children: started("phase: Succeeded, reason: UpToDate"), want: "Running OperationsRunning"},
		"it may yet be up to date": {
			spec: "interval: 10m", children: started("phase: Validating"), want: "Running Interval",
			check: func(r *request.Request, _ result) bool { return r.Rollout.LastStartedAt == nil },
		},
	})
}
