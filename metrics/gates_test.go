package metrics_test

import (
	"context"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

// withGates adds gates to a fixture's cache.
type withGates struct {
	*fixture
	gates []v1alpha1.NodeOperationGate
}

func (w withGates) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if list, isGates := list.(*v1alpha1.NodeOperationGateList); isGates {
		list.Items = w.gates
	}
	return w.fixture.List(ctx, list, options...)
}

func TestGates(t *testing.T) {
	s := newFixture(t)
	s.Observe(withGates{s, parse[[]v1alpha1.NodeOperationGate](t, `[{metadata: {name: new}},
		{metadata: {name: open}, status: {observedGeneration: 1, open: true}},
		{metadata: {name: typo}, status: {observedGeneration: 1, reason: GateInvalid, waiting: 3, waitingSince: 2026-01-03T12:00:00Z}}]`)}, s.clock, nil)
	s.expect("gate_",
		"gate_invalid gate=open 0", "gate_invalid gate=typo 1",
		"gate_open gate=open 1", "gate_open gate=typo 0",
		"gate_waiting_operations gate=open 0", "gate_waiting_operations gate=typo 3",
		"gate_waiting_since_timestamp_seconds gate=typo reason=GateInvalid 1767441600")
}

func TestARequestAtAGateIsBlockedOnlyIfTheGateIsInvalid(t *testing.T) {
	for reason, value := range map[string]string{"GateBlackout": "0", "GateCheckFailing": "0", "GateStabilizing": "0", "GateConcurrency": "0", "GateInvalid": "1"} {
		s := newFixture(t)
		s.addRequest("", "phase: Running, queued: 1, reason: "+reason)
		s.expect("request_blocked", "request_blocked phase=Running reason="+reason+" request=req "+value)
	}
}
