// Package owner recognises the nodes that no provider may touch.
package owner

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeops-dev/nodeops/drivers/machine"
)

const karpenterPoolLabel = "karpenter.sh/nodepool"

// ProviderID names the node's machine, unless it has none or is Karpenter's.
func ProviderID(node *corev1.Node) (string, error) {
	if pool, ok := node.Labels[karpenterPoolLabel]; ok {
		return "", machine.NotOwned("node %s belongs to Karpenter's node pool %q: drain it, then delete its NodeClaim", node.Name, pool)
	}
	if node.Spec.ProviderID == "" {
		return "", machine.NotOwned("node %s has no spec.providerID, so its machine cannot be identified", node.Name)
	}
	return node.Spec.ProviderID, nil
}
