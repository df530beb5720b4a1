package request_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/rollout/admission"
	"github.com/nodeops-dev/nodeops/phases/request"
)

type (
	children = map[string]string
	result   = fsm.Result[v1alpha1.Phase]
)

func TestPending(t *testing.T) {
	first := func(fields string) []client.Object {
		return []client.Object{decode(t, &v1alpha1.NodeOperationRequest{}, "metadata: {name: first}, "+fields)}
	}
	const after = "nodes: [a], after: [first]"
	const missingTemplate = after + ", template: {type: Drain, hooks: [{name: h, at: BeforeDrain, job: {template: gone}}]}"
	runCases(t, v1alpha1.PhasePending, map[string]stepCase{
		"no predecessor":          {spec: "nodes: [a]", want: "FanningOut"},
		"a predecessor succeeded": {spec: after, objects: first(succeeded), want: "FanningOut"},
		"a predecessor runs":      {spec: after, objects: first("status: {phase: Running}"), want: "Pending AwaitingPredecessor: waiting for request first"},
		"a predecessor failed":    {spec: after, objects: first(failed), want: "Pending PredecessorFailed"},
		"a missing predecessor":   {spec: after, want: "Pending PredecessorMissing"},
		"a cycle":                 {spec: after, objects: first("spec: {after: [roll]}"), want: "Pending PredecessorCycle: requests wait for each other: roll after first after roll"},
		"a cycle among others":    {spec: after, objects: first("spec: {after: [first]}"), want: "Pending AwaitingPredecessor"},
		"an invalid window":       {spec: after + ", windows: [{schedule: never, duration: 1h}]", want: "Failed InvalidSpec: windows[0].schedule"},
		"a missing PodTemplate":   {spec: missingTemplate, want: "Failed TemplateNotFound"},
		"the preflight runs once": {spec: missingTemplate, status: "reason: PredecessorMissing", want: "Pending PredecessorMissing"},
	})
}

func TestFanningOut(t *testing.T) {
	database := func() []client.Object {
		return []client.Object{
			decode(t, &v1alpha1.DatabaseCluster{}, "metadata: {namespace: ns, name: db}, spec: {statefulSets: [rack]}"),
			decode(t, &appsv1.StatefulSet{}, "metadata: {namespace: ns, name: rack}, spec: {replicas: 2}"),
		}
	}
	const onDatabase, steered = "database: {namespace: ns, name: db}", "nodes: [a], steerPods: true"
	const missingTemplate = "nodes: [a], template: {type: Drain, hooks: [{name: h, at: BeforeDrain, job: {template: gone}}]}"
	runCases(t, v1alpha1.PhaseFanningOut, map[string]stepCase{
		"nothing exists yet": {spec: "nodes: [a, b]", want: "FanningOut CreatingOperations: creating 2 operations", writes: "create a, create b"},
		"one exists":         {spec: "nodes: [a, b]", children: children{"a": queued}, want: "FanningOut CreatingOperations", writes: "create b"},
		"all exist":          {spec: "nodes: [a, b]", children: children{"a": queued, "b": queued}, want: "Running"},
		"the cache lacks its operation": {
			spec: "nodes: [a]", objects: []client.Object{namesake(true)}, writeErr: errExists, want: "FanningOut CreatingOperations", writes: "create a",
		},
		"a restored operation has the name": {
			spec: "nodes: [a]", objects: []client.Object{namesake(false)}, writeErr: errExists,
			want: "FanningOut Retrying: create operation " + namesake(false).Name + ": one with that name exists", writes: "create a",
		},
		"a create fails":         {spec: "nodes: [a]", writeErr: errForbidden, want: "FanningOut Retrying: create operation", writes: "create a"},
		"the cache has no nodes": {spec: "nodes: [a]", staleCache: true, want: "FanningOut CreatingOperations", writes: "create a"},
		"a missing node":         {spec: "nodes: [a, x]", want: "Cancelling TargetNotFound: there is no node named x"},
		"a missing node is skipped": {
			spec: "nodes: [a, x], skipMissing: true", children: children{"a": queued}, want: "Running",
			check: func(r *request.Request, got result) bool { return r.Skipped == 1 && got.State.Report.Progress == "0/2" },
		},
		"a missing PodTemplate":   {spec: missingTemplate, want: "Cancelling TemplateNotFound"},
		"the preflight runs once": {spec: missingTemplate, children: children{"a": queued}, want: "Running"},
		"a Join by count":         {spec: "count: 2, template: {type: Join, pool: p}", want: "FanningOut CreatingOperations", writes: "create 1, create 2"},
		"database members":        {spec: onDatabase + ", template: {type: Cycle}", objects: database(), want: "FanningOut CreatingOperations", writes: "create rack-0, create rack-1"},
		"a Drain of two members":  {spec: onDatabase, objects: database(), want: "Cancelling InvalidSpec: a drained member"},
		"a missing database":      {spec: onDatabase, want: "Cancelling TargetNotFound: there is no DatabaseCluster ns/db"},
		"steerPods":               {spec: steered, children: children{"a": queued}, want: "Running", writes: "taint a"},
		"a taint fails":           {spec: steered, children: children{"a": queued}, writeErr: errors.New("timeout"), want: "FanningOut Retrying", writes: "taint a"},
	})
}

func TestRunning(t *testing.T) {
	locked := admission.Waitf(v1alpha1.ReasonLocked, "locked")
	const nightly = "windows: [{schedule: '0 22 * * *', duration: 1h}]"
	opens, oneQueued, oneRunning := now.Add(10*time.Hour), children{"a": queued}, children{"a": running, "b": queued}
	runCases(t, v1alpha1.PhaseRunning, map[string]stepCase{
		"some run": {children: oneRunning, want: "Running OperationsRunning: 1 running, 1 queued"},
		"all succeeded": {
			spec: nightly, status: "total: 2", children: children{"a": succeeded}, want: "Succeeded : 1 succeeded, 1 skipped",
			check: func(r *request.Request, got result) bool {
				return r.NextWindow == nil && got.State.Report.Progress == "1/2"
			},
		},
		"failures within the limit": {spec: "maxFailures: 1", children: children{"a": succeeded, "b": failed}, want: "Failed OperationsFailed: 1 succeeded, 1 failed"},
		"too many failures":         {children: children{"a": failed, "b": queued}, want: "Halted MaxFailures: 1 operation failed, and maxFailures is 0: op-a"},
		"the halt names the cause": {
			children: children{"b": failed, "a": "status: {phase: RollingBack, reason: Undoing, cause: {event: Failed, reason: JobFailed, message: exit 1}}"},
			want:     "Halted MaxFailures: 2 operations failed, and maxFailures is 0: op-a failed with JobFailed (exit 1); to continue, fix the cause and run: kubectl nodeops retry roll",
		},
		"a retry": {spec: "retry: 1", children: children{"a": failed}, want: "Running CreatingOperations: retrying", writes: "create a"},
		"a retry waits for a rollback": {
			spec: "retry: 1", children: children{"a": "status: {phase: RollingBack, cause: {event: Failed}}"}, want: "Running CreatingOperations: retrying",
		},
		"a retry with nothing to do": {
			spec: "retry: 1", children: oneRunning, want: "Running OperationsRunning",
			check: func(r *request.Request, _ result) bool { return r.ObservedRetry == 1 },
		},
		"a freeze stops all writes": {spec: "retry: 1, steerPods: true", children: children{"a": failed, "b": queued}, frozen: true, want: "Running Frozen"},
		"outside its window": {
			spec: nightly, children: oneQueued, want: "Running OutsideWindow",
			check: func(r *request.Request, got result) bool {
				return r.NextWindow.Time.Equal(opens) && got.WakeAt.Equal(opens)
			},
		},
		"paused with nothing queued":    {spec: "paused: true", children: children{"a": running}, want: "Running OperationsRunning"},
		"the queued ones are paused":    {children: children{"a": "spec: {queued: true, paused: true}"}, want: "Running Paused: spec.paused is set on op-a"},
		"the admitter's reason":         {children: oneQueued, queue: admission.Queue{Wait: locked, Idle: true}, want: "Running Locked: locked; 1 queued"},
		"a reason from before an end":   {children: oneQueued, queue: admission.Queue{Wait: locked}, want: "Running OperationsRunning"},
		"a reason while others run":     {children: oneRunning, queue: admission.Queue{Wait: locked}, want: "Running Locked"},
		"a window that has just opened": {children: oneRunning, queue: admission.Queue{Wait: admission.Waitf(v1alpha1.ReasonOutsideWindow, "closed")}, want: "Running OperationsRunning"},
		"one is stuck, and one soon will be": {
			children: children{"a": "status: {phase: Draining, stuckAt: '2026-01-01T11:00:00Z'}", "b": "status: {phase: Draining, stuckAt: '2026-01-01T13:00:00Z'}"},
			want:     "Running OperationsRunning: 2 running, 1 stuck",
			check: func(r *request.Request, got result) bool {
				return len(r.Trouble) == 1 && got.WakeAt.Equal(now.Add(time.Hour))
			},
		},
		"only waiting nodes are tainted": {spec: "steerPods: true", children: oneRunning, tainted: []string{"a"}, want: "Running OperationsRunning", writes: "taint b, untaint a"},
		"a refused taint is a warning": {
			spec: "steerPods: true", children: oneQueued, writeErr: errForbidden, want: "Running OperationsRunning: 1 queued; warning: steerPods: ", writes: "taint a",
		},
		"the racks of a database": {
			spec: "database: {namespace: ns, name: db}", children: children{"a": "metadata: {annotations: {" + v1alpha1.GroupAnnotation + ": rack}}"}, want: "Running OperationsRunning",
			objects: []client.Object{decode(t, &v1alpha1.DatabaseCluster{},
				"metadata: {namespace: ns, name: db}, status: {racks: [{name: rack, members: 3, pods: [{version: v1}]}, {name: other, members: 5}]}")},
			check: func(r *request.Request, _ result) bool {
				return len(r.Groups) == 1 && r.Groups[0].Members == 3 && slices.Equal(r.Groups[0].Versions, []string{"v1"})
			},
		},
	})
}

func TestHalted(t *testing.T) {
	runCases(t, v1alpha1.PhaseHalted, map[string]stepCase{
		"nothing has changed":   {children: children{"a": failed}, want: "Halted MaxFailures"},
		"maxFailures is raised": {spec: "maxFailures: 1", children: children{"a": failed}, want: "Running"},
		"retry is raised":       {spec: "retry: 1", children: children{"a": failed}, want: "Halted MaxFailures", writes: "create a"},
	})
}

func TestCancelling(t *testing.T) {
	const cancelled = "cause: {event: Cancelled, reason: Cancelled}"
	runCases(t, v1alpha1.PhaseCancelling, map[string]stepCase{
		"some have not ended":      {children: children{"a": running, "b": queued, "c": succeeded}, want: "Cancelling Cancelled: waiting", writes: "cancel a, cancel b"},
		"one is already cancelled": {children: children{"a": "spec: {cancel: true}"}, want: "Cancelling Cancelled: waiting"},
		"the cache lacks one":      {status: cancelled, children: children{"a": queued}, staleCache: true, want: "Cancelling Cancelled: waiting", writes: "cancel a"},
		"a cancel fails":           {children: children{"a": running}, writeErr: errForbidden, want: "Cancelling Retrying: cancel operation op-a", writes: "cancel a"},
		"all have ended":           {status: cancelled, children: children{"a": succeeded}, want: "Cancelled Cancelled: 1 succeeded"},
		"a deleted request":        {status: cancelled, children: children{"a": queued}, deleted: true, want: "Cancelled Cancelled"},
		"after a refusal":          {status: "cause: {event: Failed, reason: NoTargets, message: 100% gone}", want: "Failed NoTargets: 100% gone"},
		"taints are removed":       {spec: "steerPods: true", status: cancelled, tainted: []string{"b"}, want: "Cancelled", writes: "untaint b"},
	})
}

func TestFailed(t *testing.T) {
	runCases(t, v1alpha1.PhaseFailed, map[string]stepCase{
		"nothing has changed":        {status: "failed: 1", children: children{"a": failed}, want: "Failed"},
		"retry is raised":            {spec: "retry: 1", status: "failed: 1", want: "Running"},
		"a failure is skipped":       {spec: "skipFailed: [a]", status: "failed: 1", want: "Running"},
		"another target is skipped":  {spec: "skipFailed: [b]", status: "failed: 1", children: children{"a": failed}, want: "Failed"},
		"no operation had failed":    {spec: "retry: 1", want: "Failed"},
		"a retry after a cancel":     {spec: "retry: 1, cancel: true", status: "failed: 1", want: "Failed"},
		"a retry after a deletion":   {spec: "retry: 1", status: "failed: 1", deleted: true, want: "Failed"},
		"an operation that was late": {children: children{"a": queued, "b": running}, want: "Failed", writes: "cancel a"},
	})
}
