package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
	"github.com/nodeops-dev/nodeops/internal/node/owners"
)

var (
	blockerInfo = gauge("nodeops_operation_blocker",
		"1 for each namespace, kind and reason that a running operation waits for, if the namespace's owner can act on it. At most 10 for each operation.",
		"operation", "blocker_namespace", "kind", "reason")
	hookInfo = gauge("nodeops_operation_hook_info",
		"1 for the hook that a running operation waits for, or that made an operation fail while another metric still shows that failure.",
		"operation", "type", "target", "phase", "hook")
)

// collectBlockers sends each series once, since several pods can share it and a repeat would fail the scrape.
func collectBlockers(out chan<- prometheus.Metric, ops []*v1alpha1.NodeOperation) {
	for _, op := range ops {
		if !owners.Waiting(&op.Status) {
			continue
		}
		series := map[[3]string]bool{}
		for _, blocker := range op.Status.Blockers {
			if key := [3]string{blocker.Namespace, blocker.Kind, string(blocker.Reason)}; owners.CanAct(blocker) && !series[key] {
				series[key] = true
				emit(out, blockerInfo, 1, op.Name, key[0], key[1], key[2])
			}
		}
	}
}

// hookSeries is one series of nodeops_operation_hook_info. It has no hook if the operation is not affected by one.
type hookSeries struct {
	operation    string
	kind         v1alpha1.OperationType
	target, hook string
	phase        v1alpha1.Phase
}

// hookOf returns the hook that the operation waits for, or that made it fail.
func hookOf(op *v1alpha1.NodeOperation) hookSeries {
	status, where := &op.Status, incidentOf(op)
	series := hookSeries{operation: op.Name, kind: where.kind, target: where.target, phase: where.phase}
	failedWith := func(reason v1alpha1.Reason) bool {
		return status.Phase == v1alpha1.PhaseFailed && where.reason == reason
	}
	switch {
	case failedWith(v1alpha1.ReasonJobFailed):
		// Hooks run one at a time, so only the one that failed has a Job and has not passed.
		for _, record := range status.Hooks {
			inRollback := slices.ContainsFunc(op.Spec.Hooks, func(hook v1alpha1.Hook) bool { return hook.Name == record.Name && hook.At == v1alpha1.OnRollback })
			if record.Job != nil && !record.Passed && !inRollback {
				series.hook = record.Name
			}
		}
	case owners.Waiting(status) || failedWith(v1alpha1.ReasonTimedOut):
		if len(status.Blockers) > 0 && status.Blockers[0].Kind == "Hook" {
			series.hook = status.Blockers[0].Name
		}
	}
	return series
}

// collectHooks sends the hooks of running operations and of recent failures. Of older failures, it
// sends only those that a hold, a leftover or an unfinished request keeps in an alert.
func collectHooks(out chan<- prometheus.Metric, recent []hookSeries, ops []*v1alpha1.NodeOperation, requests []v1alpha1.NodeOperationRequest, nodes []*corev1.Node) {
	inAlert := map[string]bool{}
	for _, node := range nodes {
		if hold, _ := marks.HoldOf(node); hold.Cause == marks.Failed {
			inAlert[hold.Operation] = true
		}
	}
	for i := range requests {
		for _, trouble := range requests[i].Status.Trouble {
			inAlert[trouble.Operation] = inAlert[trouble.Operation] || !requests[i].Status.Phase.Finished()
		}
	}
	all := slices.Clone(recent)
	for _, op := range ops {
		holdsMember := op.Spec.Member != nil && op.Status.Committed
		if owners.Waiting(&op.Status) || inAlert[op.Name] || holdsMember || len(op.Status.Leftovers) > 0 {
			all = append(all, hookOf(op))
		}
	}
	sent := map[hookSeries]bool{}
	for _, series := range all {
		if series.hook != "" && !sent[series] {
			sent[series] = true
			emit(out, hookInfo, 1, series.operation, string(series.kind), series.target, string(series.phase), series.hook)
		}
	}
}
