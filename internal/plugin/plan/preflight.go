package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/node/preflight"
)

var severities = map[preflight.Severity]Severity{preflight.Refusal: Blocks, preflight.Wait: Waits, preflight.Note: Notes}

// addPreflight adds the preflight's findings to a list. Checks that it could not run go to Plan.Unchecked.
func (p *planner) addPreflight(list *[]Finding, findings preflight.Findings, err error) {
	if err != nil && p.err == nil {
		p.err = err
	}
	for _, finding := range findings {
		if finding.Severity != preflight.Unchecked {
			*list = append(*list, Finding{severities[finding.Severity], finding.Blocker})
		} else if !slices.Contains(p.plan.Unchecked, finding.Message) {
			p.plan.Unchecked = append(p.plan.Unchecked, finding.Message)
		}
	}
}

// checkSpec runs the checks of a single operation that do not depend on its target.
func (p *planner) checkSpec(ctx context.Context, op *v1alpha1.NodeOperation) {
	findings, err := p.checker.Spec(ctx, preflight.Operation{Name: op.Name, Spec: &op.Spec})
	p.addPreflight(&p.plan.Findings, findings, err)
	p.plan.recordRefusal("", findings)
}

// checkRequest runs the checks that can refuse a whole request.
func (p *planner) checkRequest(ctx context.Context, request preflight.Request) {
	findings, err := p.checker.Request(ctx, request)
	findings = slices.Concat(preflight.RequestSpec(&p.request.Spec), preflight.Targets(request), findings)
	p.addPreflight(&p.plan.Findings, findings, err)
	p.plan.recordRefusal("", findings)
	if len(p.request.Spec.After) > 0 {
		early, err := p.checker.BeforePredecessors(ctx, p.request, lo.ToSlicePtr(p.Nodes))
		p.addPreflight(nil, nil, err)
		if refusal, found := append(preflight.RequestSpec(&p.request.Spec), early...).Refusal(); found {
			p.plan.EarlyRefusal = fmt.Sprintf("%s: %s", refusal.Reason, refusal.Message)
		}
	}
}

// checkTargets runs the preflight of each operation, in the planned order. The order
// matters: a Decommission can leave the next target as the last node of its role.
func (p *planner) checkTargets(ctx context.Context) {
	cluster := &remainingCluster{planner: p, nodes: lo.ToSlicePtr(p.Nodes)}
	for _, step := range p.plan.Steps {
		op := step.operation
		findings, err := p.checker.Target(ctx, preflight.Operation{Name: op.Name, Spec: &op.Spec, Node: step.node, Cluster: cluster})
		if p.addPreflight(&step.Findings, findings, err); err != nil {
			return
		}
		p.plan.recordRefusal(step.Target, findings)
		if _, refused := findings.Refusal(); !refused && p.template.Type == v1alpha1.Decommission {
			cluster.nodes = slices.DeleteFunc(cluster.nodes, func(node *corev1.Node) bool { return node == step.node })
		}
	}
}

// recordRefusal records the refusal among the findings, if any. An empty target means that it concerns every target.
func (p *Plan) recordRefusal(target string, findings preflight.Findings) {
	if refusal, found := findings.Refusal(); found {
		p.Refusals = append(p.Refusals, Refusal{Target: target, Reason: refusal.Reason, Message: refusal.Message})
	}
}

// remainingCluster gives the preflight the cluster without the nodes that earlier steps have removed.
type remainingCluster struct {
	planner *planner
	nodes   []*corev1.Node
}

func (c *remainingCluster) Nodes(context.Context) ([]*corev1.Node, error) { return c.nodes, nil }

func (c *remainingCluster) NodesWithRole(_ context.Context, label string) ([]*corev1.Node, error) {
	return lo.Filter(c.nodes, func(node *corev1.Node, _ int) bool { return metav1.HasLabel(node.ObjectMeta, label) }), nil
}

func (c *remainingCluster) Volumes(context.Context) ([]corev1.PersistentVolume, error) {
	return c.planner.Volumes, nil
}

func (c *remainingCluster) Pods(_ context.Context, node string) ([]*corev1.Pod, error) {
	return c.planner.podsOn[node], nil
}
