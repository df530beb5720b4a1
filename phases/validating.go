package phases

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/admission"
	"github.com/nodeops-dev/nodeops/internal/marks"
	"github.com/nodeops-dev/nodeops/internal/nodes"
	"github.com/nodeops-dev/nodeops/internal/text"
)

// A check changes nothing outside the operation's record. It returns a refusal for what cannot work.
type check func(ctx context.Context, op *Operation) error

func (h *handlers) validate(checks ...check) handler {
	checks = append([]check{h.checkRules, h.checkHooks}, checks...)
	return func(ctx context.Context, op *Operation) (fsm.Outcome, error) {
		for _, check := range checks {
			if err := check(ctx, op); err != nil {
				return fsm.Outcome{}, err
			}
		}
		return done()
	}
}

func (h *handlers) checkRules(_ context.Context, op *Operation) error {
	_, err := h.policy(op)
	return err
}

func (h *handlers) pinTarget(ctx context.Context, op *Operation) error {
	if err := h.pinTargetIfPresent(ctx, op); err != nil || op.Target != nil {
		return err
	}
	return refuse(v1alpha1.ReasonTargetNotFound, "there is no node named %s", op.Spec.Node)
}

func (h *handlers) pinTargetIfPresent(ctx context.Context, op *Operation) error {
	if op.Spec.Node == "" || op.Target != nil {
		return nil
	}
	var node *corev1.Node
	var err error
	if op.Spec.TargetUID != "" {
		node, err = h.node(ctx, v1alpha1.NodeIdentity{Name: op.Spec.Node, UID: op.Spec.TargetUID})
	} else {
		// A stale copy could pin a node that has since given way to a namesake.
		node = &corev1.Node{}
		err = h.Live.Get(ctx, client.ObjectKey{Name: string(op.Spec.Node)}, node)
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("pin the target: %w", err)
	}
	if nodes.ControlPlane(node) && op.Spec.Type != v1alpha1.Join && !slices.Contains(op.Locks, admission.ControlPlaneLock) {
		return refuse(v1alpha1.ReasonLocked, "node %s became a control-plane node just as the operation was admitted; create it again", node.Name)
	}
	identity := nodes.Identity(node)
	op.Target = &identity
	return nil
}

func (h *handlers) checkNotLeaving(ctx context.Context, op *Operation) error {
	node, err := h.target(ctx, op)
	if err != nil {
		return err
	}
	if by, leaving := nodes.Leaving(node); leaving {
		return refuse(v1alpha1.ReasonTargetLeaving, "node %s is already being removed by %s", node.Name, by)
	}
	return nil
}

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
