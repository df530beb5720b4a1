package machines

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/kube/cached"
	"github.com/nodeops-dev/nodeops/internal/kube/index"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
	"github.com/nodeops-dev/nodeops/phases/internal/operation"
)

// recordNewestNodes records the newest nodes and their creation time, so that later nodes can be told
// from them. It uses only the API server's timestamps, since the controller's clock may differ.
func (h *Handlers) recordNewestNodes(ctx context.Context, record *v1alpha1.MachineRecord) error {
	all, err := cached.Nodes(ctx, h.Cache)
	if err != nil {
		return err
	}
	record.NewestNodeAt, record.NewestNodes, record.NewestNodesOutdated = nil, nil, false
	for _, node := range all {
		if record.NewestNodeAt == nil || record.NewestNodeAt.Before(&node.CreationTimestamp) {
			record.NewestNodeAt, record.NewestNodes = node.CreationTimestamp.DeepCopy(), nil
		}
		// A node that does not fit in the list counts as registered after the launch, which is the safe mistake.
		if record.NewestNodeAt.Equal(&node.CreationTimestamp) && len(record.NewestNodes) < v1alpha1.MaxNewestNodes {
			record.NewestNodes = append(record.NewestNodes, string(node.UID))
		}
	}
	slices.Sort(record.NewestNodes)
	return nil
}

// predatesLaunch reports whether the node had registered before the operation asked for a machine.
func predatesLaunch(op *operation.Operation, node *metav1.ObjectMeta) bool {
	return node.CreationTimestamp.Before(op.Machine.NewestNodeAt) || slices.Contains(op.Machine.NewestNodes, string(node.UID))
}

// nodesSinceLaunch returns the nodes with a provider ID that have registered since the operation
// asked for a machine. It lists from the API server, so it finds those that the cache lacks.
func (h *Handlers) nodesSinceLaunch(ctx context.Context, op *operation.Operation) ([]*corev1.Node, error) {
	var all metav1.PartialObjectMetadataList
	all.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NodeList"))
	if err := h.Live.List(ctx, &all); err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	var found []*corev1.Node
	for i := range all.Items {
		meta := &all.Items[i]
		if predatesLaunch(op, &meta.ObjectMeta) || (op.Target != nil && meta.UID == op.Target.UID) {
			continue
		}
		switch node, err := h.CachedNode(ctx, op, v1alpha1.NodeIdentity{Name: v1alpha1.ObjectName(meta.Name), UID: meta.UID}); {
		case errors.Is(err, marks.ErrGone):
		case err != nil:
			return nil, err
		case node.Spec.ProviderID != "":
			found = append(found, node)
		}
	}
	return found, nil
}

// replacementNode returns the replacement's Node. It returns nil only if the API server confirms that there is none.
func (h *Handlers) replacementNode(ctx context.Context, op *operation.Operation) (*corev1.Node, error) {
	if node, err := h.nodeOfMachine(ctx, op, op.Replacement.ProviderID); node != nil || err != nil {
		return node, err
	}
	recent, err := h.nodesSinceLaunch(ctx, op)
	if at := slices.IndexFunc(recent, func(node *corev1.Node) bool { return node.Spec.ProviderID == op.Replacement.ProviderID }); at >= 0 {
		return recent[at], nil
	}
	return nil, err
}

// nodeOfMachine returns the newest Node of a machine, other than the operation's target.
// It goes by provider ID, since a new machine may reuse any node name.
func (h *Handlers) nodeOfMachine(ctx context.Context, op *operation.Operation, providerID string) (*corev1.Node, error) {
	var found corev1.NodeList
	if err := h.Cache.List(ctx, &found, client.MatchingFields{index.NodeProviderID: providerID}); err != nil {
		return nil, fmt.Errorf("find the node of %s: %w", providerID, err)
	}
	var newest *corev1.Node
	for i := range found.Items {
		node := &found.Items[i]
		if (op.Target == nil || node.UID != op.Target.UID) && (newest == nil || newest.CreationTimestamp.Before(&node.CreationTimestamp)) {
			newest = node
		}
	}
	return newest, nil
}
