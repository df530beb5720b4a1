package preflight

import (
	"context"
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/node/kubeversion"
	"github.com/nodeops-dev/nodeops/internal/node/nodes"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
)

// checkSkew refuses a kubelet version that the API server does not support.
//
// With no node, it finds what is refused for every node. With a node, it finds what is refused only for
// some: on k3s and RKE2, a server may go to the next minor version, and an agent has to wait for the servers.
func (c *Checker) checkSkew(ctx context.Context, upgrade *v1alpha1.UpgradeSpec, node *corev1.Node) (Findings, error) {
	if upgrade == nil || upgrade.Version == "" {
		return nil, nil
	}
	if c.serverVersion == "" {
		version, err := c.ServerVersion(ctx)
		if err != nil {
			return nil, fmt.Errorf("get the API server's version: %w", err)
		}
		c.serverVersion = version
	}
	skew := kubeversion.CheckSkew(upgrade.Version, c.serverVersion)
	switch serversOnly := kubeversion.NextBundledMinor(upgrade.Version, c.serverVersion); {
	case skew != nil && node == nil && !serversOnly:
		return oneFinding(Refusal, v1alpha1.ReasonVersionSkew, "%v", skew), nil
	case node != nil && serversOnly && !nodes.ControlPlane(node):
		return Findings{findingf(Refusal, v1alpha1.ReasonVersionSkew, "node %s is not a server, and its %v", node.Name, skew).causedBy(causeNode)}, nil
	}
	return nil, nil
}

// checkSkewOfAgents refuses a request whose version only a k3s or RKE2 server may go to, if it has no server among its targets.
func (c *Checker) checkSkewOfAgents(ctx context.Context, r Request) (Findings, error) {
	upgrade := r.Object.Spec.Template.Upgrade
	if upgrade == nil || !kubeversion.NextBundledMinor(upgrade.Version, c.serverVersion) {
		return nil, nil
	}
	targeted := lo.Keyify(lo.Map(r.Targets, func(target fleet.Target, _ int) string { return string(target.Node) }))
	var agent *corev1.Node
	for _, node := range r.Nodes {
		if !lo.HasKey(targeted, node.Name) {
			continue
		}
		if nodes.ControlPlane(node) {
			return nil, nil
		}
		if agent == nil || node.Name < agent.Name {
			agent = node
		}
	}
	return c.checkSkew(ctx, upgrade, agent)
}
