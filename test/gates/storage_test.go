package gates_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	api "github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

// The storage reports good health for a while after each reboot, and only then that it is rebuilding.
func TestNoSecondNodeGoesDownBeforeStorageHasRecovered(t *testing.T) {
	s := alone(t)
	const statusLag, rebuild = 2 * time.Second, time.Second
	nodes, storage := []string{s.Node("a"), s.Node("b"), s.Node("c"), s.Node("d")}, s.health("storage")
	gate := s.Gate("%s, for: 5s, concurrency: 1", s.healthCheck("storage"))
	s.awaitGate(gate, "", 0)

	rebooted := make(chan rig.Run, len(nodes))
	s.Must(upgrades.Install(t.Context(), s.Name, func(ctx context.Context, run rig.Run) error {
		rebooted <- run
		return upgrades.Upgrade(ctx, run)
	}))
	reboot := fmt.Sprintf("type: Upgrade, upgrade: {template: %s, reboot: true}", s.Name)
	requests := []*api.NodeOperationRequest{
		s.Request("{nodes: [%s, %s], concurrency: 2, template: {%s}}", nodes[0], nodes[1], reboot),
		s.Request("{nodes: [%s], template: {%s}}", nodes[2], reboot),
		s.Request("{nodes: [%s], template: {%s}}", nodes[3], reboot),
	}
	for i := range nodes {
		var run rig.Run
		select {
		case run = <-rebooted:
		case <-time.After(sandbox.WaitTimeout):
			t.Fatalf("only %d nodes rebooted: %v", i, s.GateReports(gate, "", 0)())
		}
		othersServe := func() error {
			for _, node := range nodes {
				if node != run.Node && (len(rebooted) > 0 || s.GetNode(node).Spec.Unschedulable) {
					return fmt.Errorf("a second node went down before the storage had recovered from the reboot of %s", run.Node)
				}
			}
			return nil
		}
		op := &api.NodeOperation{}
		op.Name = run.Operation
		sandbox.Eventually(t, func() error {
			s.Must(othersServe())
			return s.Is(op, api.PhaseSucceeded, "")()
		})
		if i == len(nodes)-1 {
			break
		}
		if i == 1 {
			s.restartController()
		}
		sandbox.Consistently(t, statusLag, othersServe)
		s.setHealth(storage, "Rebuilding")
		if i == 0 {
			s.awaitGate(gate, api.ReasonGateCheckFailing, 3, "the expression is false for ConfigMap")
			s.Await(requests[0], api.PhaseRunning, api.ReasonGateCheckFailing, "gate "+gate.Name)
			s.awaitMetric(true, `nodeops_gate_waiting_since_timestamp_seconds{gate=%q,reason="GateCheckFailing"}`, gate.Name)
		}
		sandbox.Consistently(t, rebuild, othersServe)
		s.setHealth(storage, "OK")
	}
	for _, request := range requests {
		s.Await(request, api.PhaseSucceeded, "")
	}
}

func TestANodeThatIsDownPassesAFailingCheck(t *testing.T) {
	s := parallel(t)
	healthy, down, held, storage := s.Node("healthy"), s.Node("down"), s.Node("held"), s.health("storage")
	s.Await(s.CreateOperation("{type: Drain, node: %s}", held), api.PhaseSucceeded, "")
	s.setHealth(storage, "Degraded")
	gate := s.Gate("%s", s.healthCheck("storage"))
	s.awaitGate(gate, api.ReasonGateCheckFailing, 0)

	waits := s.CreateOperation("{type: Drain, node: %s}", healthy)
	s.Await(waits, api.PhasePending, api.ReasonGateCheckFailing, "gate "+gate.Name)
	if blockers := waits.Status.Blockers; len(blockers) != 1 || blockers[0].Kind != api.GateKind || blockers[0].Name != gate.Name {
		t.Errorf("its blockers are %+v", blockers)
	}
	s.Must(s.SetUnreachable(t.Context(), down, true))
	s.Await(s.CreateOperation("{type: Drain, node: %s}", down), api.PhaseSucceeded, "")
	s.Await(s.CreateOperation("{type: Upgrade, node: %s, upgrade: {template: %s, reboot: true}}", held, rig.UpgradeTemplate), api.PhaseSucceeded, "")
	s.awaitGate(gate, api.ReasonGateCheckFailing, 1)

	s.setHealth(storage, "OK")
	s.Await(waits, api.PhaseSucceeded, "")
	s.awaitGate(gate, "", 0)
}

func TestACheckOnTheNodeHoldsOnlyThatNode(t *testing.T) {
	s := parallel(t)
	busy, idle := s.Node("a", sandbox.NodeLabels(map[string]string{"busy": "yes"})), s.Node("b")
	s.health("any")
	gate := s.Gate(`objects: {apiVersion: v1, kind: ConfigMap, namespace: %s, name: any, expression: "!('busy' in node.metadata.labels)"}`, s.Name)
	s.awaitGate(gate, "", 0)
	request := s.Request("{nodes: [%s, %s], template: {type: Drain}}", busy, idle)
	s.Await(request, api.PhaseRunning, api.ReasonGateCheckFailing, "node "+busy, "1 succeeded")
	s.awaitGate(gate, api.ReasonGateCheckFailing, 1, "node "+busy)
	s.Patch(s.GetNode(busy), `{"metadata": {"labels": {"busy": null}}}`)
	s.Await(request, api.PhaseSucceeded, "")
}
