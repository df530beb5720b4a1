package metrics

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
	"github.com/nodeops-dev/nodeops/internal/rollout/window"
)

var (
	requestOperations = gauge("nodeops_request_operations",
		"An unfinished request's targets, by state: queued, running, succeeded, failed or skipped.",
		"request", "state")
	requestStuck   = gauge("nodeops_request_stuck_operations", "How many of an unfinished request's running operations are stuck.", "request")
	requestHalted  = gauge("nodeops_request_halted", "1 if a request is halted, by a health check or by more than maxFailures failures, else 0.", "request")
	requestBlocked = gauge("nodeops_request_blocked",
		"1 if an unfinished request is inside its window, is not paused or halted, and can make no progress, else 0.",
		"request", "phase", "reason")
	requestTrouble = gauge("nodeops_request_trouble_info", "1 for each of up to 5 failed or stuck targets of an unfinished request.",
		"request", "type", "target", "phase", "reason")
	requestFailedCheck = gauge("nodeops_request_failed_health_check_info", "1 for the health check that has halted a request.", "request", "check")
	requestApproval    = gauge("nodeops_request_awaiting_approval", "1 for the stage of a request that waits for approval.", "request", "stage")
)

func collectRequests(out chan<- prometheus.Metric, requests []v1alpha1.NodeOperationRequest, ops []*v1alpha1.NodeOperation, now time.Time) {
	requestOf, stuckAhead := map[string]string{}, countStuckAhead(ops, now)
	for i := range requests {
		name, status := requests[i].Name, &requests[i].Status
		if status.Phase.Finished() {
			continue
		}
		emit(out, requestHalted, boolValue(status.Phase == v1alpha1.PhaseHalted), name)
		emit(out, requestBlocked, boolValue(blocked(&requests[i], stuckAhead[name], now)), name, string(status.Phase), string(status.Reason))
		emit(out, requestStuck, float64(status.Stuck), name)
		if fleet.HaltedByHealthCheck(&requests[i]) && fleet.Active(&requests[i]) {
			emit(out, requestFailedCheck, 1, name, status.HealthCheckFailure.Name)
		}
		if stage := requests[i].StageAwaitingApproval(); stage > 0 {
			emit(out, requestApproval, 1, name, strconv.Itoa(int(stage)))
		}
		for state, count := range map[string]int32{
			"queued": status.Queued, "running": status.Running, "succeeded": status.Succeeded,
			"failed": status.Failed, "skipped": status.Skipped,
		} {
			emit(out, requestOperations, float64(count), name, state)
		}
		for _, trouble := range status.Trouble {
			requestOf[trouble.Operation] = name
		}
	}
	collectTrouble(out, requestOf, ops)
}

// collectTrouble sends each series once: the Joins of one pool share a target, and a repeat would fail the scrape.
func collectTrouble(out chan<- prometheus.Metric, requestOf map[string]string, ops []*v1alpha1.NodeOperation) {
	type trouble struct {
		request string
		incident
	}
	troubles := map[trouble]bool{}
	for _, op := range ops {
		if request, sampled := requestOf[op.Name]; sampled {
			troubles[trouble{request, incidentOf(op)}] = true
		}
	}
	for t := range troubles {
		emit(out, requestTrouble, 1, append([]string{t.request}, t.labels()...)...)
	}
}

// countStuckAhead counts, by request, the stuck operations that are being prepared ahead. A request's status
// has them in stuck, but not in running.
func countStuckAhead(ops []*v1alpha1.NodeOperation, now time.Time) map[string]int32 {
	counts := map[string]int32{}
	for _, op := range ops {
		if op.Status.PreparedAhead && op.Status.IsStuck(now) && op.Request() != nil {
			counts[op.Request().Name]++
		}
	}
	return counts
}

// blocked reports whether a request should be making progress, and is not. It checks the windows itself, since a
// reconciler that hangs would not notice that one has opened.
func blocked(request *v1alpha1.NodeOperationRequest, stuckAhead int32, now time.Time) bool {
	status := &request.Status
	if request.Spec.Paused || request.PausedByPolicy() || status.Reason == v1alpha1.ReasonFrozen {
		return false
	}
	// A window that cannot be read never opens, which is worth an alert.
	if windows, err := window.Parse(request.Spec.Windows); err == nil && !windows.At(now).Open {
		return false
	}
	noneMoves := status.Running == max(status.Stuck-stuckAhead, 0)
	switch {
	case !status.Phase.Started():
		return status.Reason != v1alpha1.ReasonAwaitingPredecessor
	case fleet.WaitsAsPlanned(status.Reason):
		return false
	case status.Reason == v1alpha1.ReasonHealthCheckUnknown:
		return noneMoves
	case status.Phase == v1alpha1.PhaseRunning:
		return status.Queued > 0 && noneMoves
	}
	return status.IsStuck(now)
}
