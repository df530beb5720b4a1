package metrics

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/kube/cached"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
)

// scrapeTimeout bounds the wait for a cache that has not synced.
const scrapeTimeout = 2 * time.Second

var gaugeDescs []*prometheus.Desc

func gauge(name, help string, labels ...string) *prometheus.Desc {
	desc := prometheus.NewDesc(name, help, labels, nil)
	gaugeDescs = append(gaugeDescs, desc)
	return desc
}

var (
	operations = gauge("nodeops_operations", "Operations that exist, by type and phase.", "type", "phase")
	stuck      = gauge("nodeops_operation_stuck", "1 if a started operation has gone too long without progress, else 0.",
		"operation", "type", "target", "phase", "reason")
	phaseStart = gauge("nodeops_operation_phase_start_timestamp_seconds", "When a started operation entered its phase.", "operation", "phase")
	deadline   = gauge("nodeops_operation_deadline_timestamp_seconds", "When a started operation's phase times out. Absent during a pause.",
		"operation", "phase")
	leftovers     = gauge("nodeops_operation_leftovers", "Things that an operation's rollback could not undo.", "operation")
	leftoversInfo = gauge("nodeops_operation_leftovers_info", "1 for each operation that has leftovers, with where and why it ended.",
		"operation", "type", "target", "phase", "reason")

	held       = gauge("nodeops_target_held", "1 for each target that an operation has left out of service.", "target", "cause", "operation")
	failedInfo = gauge("nodeops_target_failed_info", "1 for each Failed hold, with where and why its operation failed.",
		"target", "operation", "phase", "reason")
	heldSince = gauge("nodeops_target_held_since_timestamp_seconds", "Since when a target has had its hold. Absent for a drained database member.", "target", "cause")
	holdDue   = gauge("nodeops_target_hold_due_timestamp_seconds", "When a drained node should be back in service. Absent if its hold has no due date.", "target")
)

type gauges struct {
	cache  client.Reader
	clock  clock.PassiveClock
	phases map[v1alpha1.OperationType][]v1alpha1.Phase

	failures recentFailures
}

// collect sends every gauge. If the cache cannot be read it sends none, so that the alert for an absent controller fires.
func (g *gauges) collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	ops, opsErr := cached.Operations(ctx, g.cache)
	nodes, nodesErr := cached.Nodes(ctx, g.cache)
	if opsErr != nil || nodesErr != nil {
		return
	}
	var requests v1alpha1.NodeOperationRequestList
	var databases v1alpha1.DatabaseClusterList
	var policies v1alpha1.NodeOperationPolicyList
	var gates v1alpha1.NodeOperationGateList
	var namespaces corev1.NamespaceList
	for _, list := range []client.ObjectList{&requests, &databases, &policies, &gates, &namespaces} {
		if g.cache.List(ctx, list, client.UnsafeDisableDeepCopy) != nil {
			return
		}
	}
	g.collectOperations(out, ops)
	collectBlockers(out, ops)
	recentHooks := g.failures.collect(out, ops, g.clock.Now())
	collectHooks(out, recentHooks, ops, requests.Items, nodes)
	collectRequests(out, requests.Items, ops, g.clock.Now())
	collectDatabases(out, databases.Items)
	collectPolicies(out, policies.Items)
	collectGates(out, gates.Items)
	collectFreeze(out, namespaces.Items, ops, nodes)
	for _, node := range nodes {
		if hold, isHeld := marks.HoldOf(node); isHeld {
			collectHold(out, node.Name, hold)
		}
	}
}

func collectHold(out chan<- prometheus.Metric, target string, hold marks.Hold) {
	emit(out, held, 1, target, string(hold.Cause), hold.Operation)
	if !hold.Time.IsZero() {
		emit(out, heldSince, float64(hold.Time.Unix()), target, string(hold.Cause))
	}
	if due, isSet := hold.Due(); isSet {
		emit(out, holdDue, float64(due.Unix()), target)
	}
	if hold.Cause == marks.Failed {
		emit(out, failedInfo, 1, target, hold.Operation, string(hold.Phase), hold.Reason)
	}
}

func (g *gauges) collectOperations(out chan<- prometheus.Metric, ops []*v1alpha1.NodeOperation) {
	type key struct {
		kind  v1alpha1.OperationType
		phase v1alpha1.Phase
	}
	counts := map[key]int{}
	for kind, phases := range g.phases {
		for _, phase := range phases {
			counts[key{kind, phase}] = 0
		}
	}
	for _, op := range ops {
		status := &op.Status
		counts[key{op.Spec.Type, cmp.Or(status.Phase, v1alpha1.PhasePending)}]++
		running := !status.Phase.Queued() && !status.Phase.Finished()
		if running || len(status.Leftovers) > 0 {
			emit(out, leftovers, float64(len(status.Leftovers)), op.Name)
		}
		if len(status.Leftovers) > 0 {
			emit(out, leftoversInfo, 1, append([]string{op.Name}, incidentOf(op).labels()...)...)
		}
		if !running {
			continue
		}
		phase := string(status.Phase)
		emit(out, stuck, boolValue(status.IsStuck(g.clock.Now())), op.Name, string(op.Spec.Type), op.Spec.TargetName(), phase, string(status.Reason))
		if status.PhaseStartedAt != nil {
			emit(out, phaseStart, float64(status.PhaseStartedAt.Unix()), op.Name, phase)
		}
		if status.Deadline != nil {
			emit(out, deadline, float64(status.Deadline.Unix()), op.Name, phase)
		}
	}
	for k, count := range counts {
		emit(out, operations, float64(count), string(k.kind), string(k.phase))
	}
}

func boolValue(b bool) float64 { return lo.Ternary(b, 1.0, 0) }
