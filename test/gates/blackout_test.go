package gates_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

const holidays = "blackouts: [{from: '2020-12-20T00:00:00Z', until: '2200-01-04T08:00:00Z', reason: holidays}]"

func TestABlackoutHoldsAPolicyAndLiftsByItself(t *testing.T) {
	s := parallel(t)
	drifted, lent, broken := s.Node("drifted", sandbox.NodeLabels(map[string]string{"stale": "yes"})), s.Node("lent"), s.Node("broken")
	s.Await(s.CreateOperation("{type: Drain, node: %s}", lent), api.PhaseSucceeded, "")
	gate := s.Gate(holidays)
	s.awaitGate(gate, api.ReasonGateBlackout, 0, "until 2200-01-04T08:00:00Z: holidays")

	rolledAt := make(chan time.Time, 1)
	s.Must(upgrades.Install(t.Context(), s.Name, func(ctx context.Context, run rig.Run) error {
		rolledAt <- time.Now()
		node := &corev1.Node{}
		node.Name = run.Node
		return s.Client.Patch(ctx, node, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"labels": {"stale": null}}}`)))
	}))
	policy := s.Policy("triggers: {marks: [{label: stale}]}, request: {template: {type: Upgrade, upgrade: {template: %s}}}", s.Name)
	s.awaitGate(gate, api.ReasonGateBlackout, 1)
	request := &s.RequestsOf(policy)[0]
	s.Await(request, api.PhaseRunning, api.ReasonGateBlackout, "gate "+gate.Name, "holidays")
	if meta.IsStatusConditionTrue(request.Status.Conditions, api.ConditionStalled) {
		t.Error("a request in a blackout is Stalled")
	}
	s.awaitMetric(true, `nodeops_gate_open{gate=%q} 0`, gate.Name)
	s.awaitMetric(true, `nodeops_gate_waiting_operations{gate=%q} 1`, gate.Name)
	s.awaitMetric(true, `nodeops_request_blocked{phase="Running",reason="GateBlackout",request=%q} 0`, request.Name)
	s.awaitMetric(false, `nodeops_gate_waiting_since_timestamp_seconds{gate=%q`, gate.Name)

	// Meanwhile a node can be returned, and a fix runs: both one that is created with the override, and one that gets it later.
	s.Await(s.CreateOperation("{type: Join, node: %s}", lent), api.PhaseSucceeded, "")
	s.Must(rig.CheckUnmarked(s.GetNode(lent)))
	fix := fmt.Sprintf("type: Upgrade, upgrade: {template: %s, reboot: true}", rig.UpgradeTemplate)
	s.Await(s.Request("{nodes: [%s], template: {%s, overrideGates: [%s]}}", broken, fix, gate.Name), api.PhaseSucceeded, "")
	late := s.CreateOperation("{node: %s, %s, overrideGates: [another]}", lent, fix)
	s.Await(late, api.PhasePending, api.ReasonGateBlackout)
	s.Patch(late, fmt.Sprintf(`{"spec": {"overrideGates": [%q]}}`, gate.Name))
	s.Await(late, api.PhaseSucceeded, "")
	s.Must(rig.CheckUnmarked(s.GetNode(drifted)))

	until := time.Now().Add(4 * time.Second).Truncate(time.Second)
	s.Patch(gate, fmt.Sprintf(`{"spec": {"blackouts": [{"until": %q}]}}`, api.NewTimestamp(until)))
	s.Await(request, api.PhaseSucceeded, "")
	if late := (<-rolledAt).Sub(until); late < 0 || late > 20*time.Second {
		t.Errorf("the roll began %s after the blackout's end", late)
	}
	s.awaitGate(gate, "", 0)
}

func TestAGateThatClosesLateSendsAnOperationBackToTheQueue(t *testing.T) {
	s := parallel(t)
	early, begun := s.Node("early"), s.Node("begun")
	request := s.Request("{nodes: [%s], template: {type: Drain, hooks: [{name: go, at: BeforeStart, approval: {}}]}}", early)
	s.Await(request, api.PhaseRunning, api.ReasonOperationsRunning, "1 running")
	op := &s.Children(request)[0]
	cordoned := s.CreateOperation("{type: Drain, node: %s, hooks: [{name: go, at: BeforeDrain, approval: {}}]}", begun)
	s.Await(op, api.PhasePreStartHooks, "")
	s.Await(cordoned, api.PhasePreDrainHooks, "")

	gate := s.Gate(holidays)
	s.awaitGate(gate, api.ReasonGateBlackout, 0)
	s.approve(op, "go")
	s.approve(cordoned, "go")
	s.Await(cordoned, api.PhaseSucceeded, "")
	s.awaitGate(gate, api.ReasonGateBlackout, 1)
	s.Await(op, api.PhaseRequeued, api.ReasonGateBlackout, "gate "+gate.Name)
	s.Await(request, api.PhaseRunning, api.ReasonGateBlackout, "gate "+gate.Name)
	s.Must(rig.CheckUnmarked(s.GetNode(early)))
	if op.Status.Deadline != nil || len(op.Status.Locks) > 0 {
		t.Errorf("it waits with the deadline %v and the locks %v", op.Status.Deadline, op.Status.Locks)
	}

	s.Remove(gate)
	s.Await(request, api.PhaseSucceeded, "")
}
