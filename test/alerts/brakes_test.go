package alerts_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

// nodeIsNotBad is a check that passes until the node gets the label "bad".
const nodeIsNotBad = `objects: {apiVersion: v1, kind: Node, name: %s, expression: "!('bad' in object.metadata.labels)"}`

func closedGate(t *testing.T, s *rig.Scope, p *prometheus) {
	node := s.Node("a", sandbox.NodeLabels(map[string]string{"bad": "yes"}))
	gate := &v1alpha1.NodeOperationGate{}
	s.Must(yaml.UnmarshalStrict(fmt.Appendf(nil, "{metadata: {name: %s-gate}, spec: {nodeSelector: {matchLabels: {%s: %s}}, "+nodeIsNotBad+"}}",
		s.Name, rig.ScopeLabel, s.Name, node), gate))
	s.Make(gate)
	t.Cleanup(func() { s.Must(s.Client.Delete(context.Background(), gate)) })
	p.awaitSeries(t, 2, `nodeops_gate_open{gate=%q} == 0`, gate.Name)

	request := s.Request("{nodes: [%s], template: {type: Drain}}", node)
	p.awaitSeries(t, 2, `nodeops_gate_waiting_since_timestamp_seconds{gate=%q}`, gate.Name)
	p.awaitSeries(t, 2, `nodeops_request_blocked{request=%q,reason="GateCheckFailing"} == 0`, request.Name)
	p.awaitSeries(t, 0, `ALERTS{gate=%q} or ALERTS{target=%q} or ALERTS{request=%q}`, gate.Name, node, request.Name)

	// Move waitingSince, rather than wait an hour.
	_, err := s.Kubectl(t.Context(), "", "patch", "nodeoperationgate", gate.Name, "--subresource=status", "--type=merge",
		"--patch", fmt.Sprintf(`{"status":{"waitingSince":%q}}`, time.Now().Add(-time.Hour).UTC().Format(time.RFC3339)))
	s.Must(err)
	p.awaitAlert(t, "NodeopsGateClosed", "firing", gate.Name, "for an hour: GateCheckFailing")

	s.Patch(gate, `{"spec":{"blackouts":[{"until":"2999-01-01T00:00:00Z"}]}}`)
	p.awaitClear(t, "NodeopsGateClosed", gate.Name)
	p.awaitSeries(t, 2, `nodeops_request_blocked{request=%q,reason="GateBlackout"} == 0`, request.Name)

	s.Patch(gate, `{"spec":{"objects":{"expression":"typo"}}}`)
	p.awaitAlert(t, "NodeopsGateInvalid", "pending", gate.Name, "")
	s.Patch(request, `{"spec":{"cancel":true}}`)
	s.Await(request, v1alpha1.PhaseCancelled, "")
}

func failedHealthCheck(t *testing.T, s *rig.Scope, p *prometheus) {
	node := s.Node("a")
	request := s.Request("{nodes: [%s, %s], template: {type: Drain}, stages: [{nodes: 1, soak: 1h, approval: true}], healthChecks: [{name: errors, "+nodeIsNotBad+"}]}",
		node, s.Node("b"), node)
	p.awaitSeries(t, 2, `nodeops_request_blocked{request=%q,phase="Soaking"} == 0`, request.Name)
	s.Patch(request, `{"spec":{"stages":[{"nodes":1,"approval":true}]}}`)
	p.awaitSeries(t, 2, `nodeops_request_awaiting_approval{request=%q} == 1`, request.Name)
	p.awaitSeries(t, 0, `ALERTS{request=%q}`, request.Name)

	s.Patch(s.GetNode(node), `{"metadata":{"labels":{"bad":"yes"}}}`)
	p.awaitAlert(t, "NodeopsRequestHalted", "firing", request.Name, "because health check errors failed")
	s.Patch(request, `{"spec":{"cancel":true}}`)
	p.awaitClear(t, "NodeopsRequestHalted", request.Name)
}

func tooManyUnhealthy(t *testing.T, s *rig.Scope, p *prometheus) {
	bad := sandbox.NodeLabels(map[string]string{"bad": "yes"})
	nodes := []string{s.Node("a", bad), s.Node("b", bad), s.Node("c", bad)}
	policy := s.Policy("maxUnhealthy: 1, triggers: {marks: [{label: bad}]}, request: {template: {type: Upgrade, upgrade: {template: %s}}}", rig.PassingTemplate)
	p.awaitAlert(t, "NodeopsPolicyTooManyUnhealthy", "firing", policy.Name, "than maxUnhealthy allows")
	p.awaitSeries(t, 1, `ALERTS{policy=%q}`, policy.Name)

	for _, node := range nodes {
		s.Patch(s.GetNode(node), `{"metadata":{"labels":{"bad":null}}}`)
	}
	p.awaitClear(t, "NodeopsPolicyTooManyUnhealthy", policy.Name)
}
