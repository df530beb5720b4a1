package phases

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/marks"
	"github.com/nodeops-dev/nodeops/internal/nodes"
	"github.com/nodeops-dev/nodeops/internal/text"
)

func (h *handlers) checkRemovable(ctx context.Context, op *Operation) error {
	node, err := h.target(ctx, op)
	if err != nil {
		return err
	}
	return h.checkExpendable(ctx, op, node, h.Cache)
}

// recheckRemovable is the last word, so it trusts no cache.
func (h *handlers) recheckRemovable(ctx context.Context, op *Operation) error {
	node, err := marks.Get(ctx, h.Live, *op.Target)
	if name := string(op.Target.Name); errors.Is(err, marks.ErrGone) {
		// The disks outlive the Node object.
		node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}}}
	} else if err != nil {
		return err
	}
	return h.checkExpendable(ctx, op, node, h.Live)
}

// checkExpendable refuses to destroy the last control-plane node, or data that lives only on the node.
func (h *handlers) checkExpendable(ctx context.Context, op *Operation, node *corev1.Node, reader client.Reader) error {
	if nodes.ControlPlane(node) {
		if err := h.checkControlPlaneRemains(ctx, node); err != nil {
			return err
		}
	}
	if op.drainSpec().LocalVolumes == v1alpha1.LocalVolumesDiscard {
		return nil
	}
	var volumes corev1.PersistentVolumeList
	if err := reader.List(ctx, &volumes, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("list PersistentVolumes: %w", err)
	}
	var pinned []string
	for i := range volumes.Items {
		if nodes.Pins(node, &volumes.Items[i]) {
			pinned = append(pinned, volumes.Items[i].Name)
		}
	}
	if len(pinned) == 0 {
		return nil
	}
	slices.Sort(pinned)
	op.Blockers = nil
	for _, name := range pinned {
		op.Blockers = append(op.Blockers, blocker("PersistentVolume", name, v1alpha1.ReasonLocalVolume, "pinned to node %s", node.Name))
	}
	return refuse(v1alpha1.ReasonLocalVolume, "the data in %s would be lost with node %s; drain.localVolumes: Discard allows that",
		text.Some(pinned, 3), node.Name)
}

func (h *handlers) checkControlPlaneRemains(ctx context.Context, node *corev1.Node) error {
	// The cache may still hold a peer that the previous operation has just deleted.
	for _, role := range nodes.ControlPlaneLabels {
		var peers corev1.NodeList
		if err := h.Live.List(ctx, &peers, client.HasLabels{role}); err != nil {
			return fmt.Errorf("list control-plane nodes: %w", err)
		}
		if slices.ContainsFunc(peers.Items, func(peer corev1.Node) bool {
			return peer.UID != node.UID && nodes.ServesControlPlane(&peer)
		}) {
			return nil
		}
	}
	return refuse(v1alpha1.ReasonLastControlPlane, "node %s is the last control-plane node that could serve", node.Name)
}
