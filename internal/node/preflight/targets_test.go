package preflight

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
)

func TestTheLimitsOfARequest(t *testing.T) {
	for name, c := range map[string]struct {
		reasonBytes, targets int
		want                 Severity
		words                string
	}{
		"as many targets as allowed":        {3000, v1alpha1.MaxTargets, 0, ""},
		"one more":                          {0, v1alpha1.MaxTargets + 1, Refusal, "10001 nodes, and a request takes at most 10000"},
		"a large template over a few nodes": {494_000, 10, 0, ""},
		"a large template over 100 nodes":   {494_000, 100, Refusal, "limited to 32 MiB; shorten it, or take at most 67 targets"},
	} {
		t.Run(name, func(t *testing.T) {
			object := &v1alpha1.NodeOperationRequest{}
			object.Spec.Template = v1alpha1.OperationTemplate{Type: v1alpha1.Cycle, Reason: strings.Repeat("x", c.reasonBytes)}
			expect(t, Targets(Request{Object: object, Targets: make([]fleet.Target, c.targets)}), nil, c.want, c.words)
		})
	}
}

func TestAGroupByThatNoTargetHas(t *testing.T) {
	all := []*corev1.Node{labelled(t, "a", ""), labelled(t, "b", "rack=one")}
	all[0].UID, all[1].UID = "a", "b"
	const ofPolicy = v1alpha1.PolicyLabel + ": p"
	for name, c := range map[string]struct {
		labels, spec string
		want         Severity
	}{
		"one group at a time":            {"", "nodes: [a, b], groupBy: racks, oneGroupAtATime: true", Refusal},
		"a limit for each group":         {"", "nodes: [a, b], groupBy: racks, concurrencyPerGroup: 1", Refusal},
		"only other nodes have it":       {"", "nodes: [a], groupBy: rack, oneGroupAtATime: true", Refusal},
		"no limit depends on it":         {"", "nodes: [a, b], groupBy: racks", Note},
		"some targets have it":           {"", "nodes: [a, b], groupBy: rack, oneGroupAtATime: true", 0},
		"the targets have to register":   {"", "nodes: [c], groupBy: rack, oneGroupAtATime: true", 0},
		"a policy's drifted nodes":       {ofPolicy, "nodes: [a], groupBy: rack, oneGroupAtATime: true", Note},
		"a policy with a misspelt label": {ofPolicy, "nodes: [a], groupBy: racks, oneGroupAtATime: true", Refusal},
	} {
		t.Run(name, func(t *testing.T) {
			r, err := NewRequest(parse[v1alpha1.NodeOperationRequest](t, "{metadata: {labels: {%s}}, spec: {template: {type: Join}, %s}}", c.labels, c.spec), all)
			expect(t, Targets(r), err, c.want, "no target has the label")
		})
	}
}
