package phases

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/drain"
	"github.com/nodeops-dev/nodeops/internal/marks"
	"github.com/nodeops-dev/nodeops/internal/nodes"
)

// revertMachines terminates a replacement that never entered service, keeps one
// that did, and has the provider put the old machine back in its pool.
func (h *handlers) revertMachines(ctx context.Context, op *Operation) undone {
	if op.Machine == nil || op.Cause.Phase == v1alpha1.PhasePreStartHooks {
		return undone{}
	}
	replacement := op.Replacement
	name := cmp.Or(op.change().New, op.change().Old, op.Machine.Pool)
	if replacement != nil && replacement.Fate == "" {
		if err := h.decideFate(ctx, op); err != nil {
			return stillThere("Machine", name, "is neither kept nor terminated yet: %v", err)
		}
		return undone{unsaved: true}
	}

	var left undone
	keep := replacement != nil && replacement.Fate == v1alpha1.FateKept
	if keep {
		left.kept = leftover("Machine", name, "is kept as node %s, because it may run pods", replacement.Name)
		if err := h.unshieldReplacement(ctx, op); err != nil {
			left.add(stillThere("Node", string(replacement.Name), "still has our marks: %v", err))
		}
	}
	step, err := h.Provider.Revert(ctx, op.change(), keep)
	switch {
	case refused(err):
		left.kept = append(left.kept, leftover("Machine", name, "was not reverted: %v", err)...)
	case err != nil:
		left.add(stillThere("Machine", name, "is not reverted: %v", err))
	case op.keepMemo(step):
		left.unsaved = true
	case !step.Done:
		left.add(stillThere("Machine", name, "is not reverted: %s", cmp.Or(step.Waiting, "waiting for the provider")))
	case replacement != nil && !keep:
		if err := h.deleteDiscardedNode(ctx, op); err != nil {
			left.add(stillThere("Machine", name, "is gone, but its Node is not: %v", err))
		}
	}
	return left
}

// decideFate cordons first, so that no pod arrives between the look and the end.
func (h *handlers) decideFate(ctx context.Context, op *Operation) error {
	replacement := op.Replacement
	node, err := h.successor(ctx, op, replacement.ProviderID)
	if err != nil {
		return err
	}
	if node == nil {
		replacement.Fate = v1alpha1.FateDiscarded
		return nil
	}
	if node.UID != replacement.UID {
		replacement.NodeIdentity = nodes.Identity(node)
		return nil
	}
	err = h.edit(ctx, replacement.NodeIdentity, func(node *corev1.Node) { marks.Place(node, op.owner(), marks.Cordon) })
	if errors.Is(err, marks.ErrGone) {
		replacement.Fate = v1alpha1.FateDiscarded
		return nil
	}
	if err != nil {
		return err
	}
	pods, err := h.Pods.Fresh(ctx, node.Name)
	if err != nil {
		return err
	}
	// The spec's rules are for the old node: a pod that they skip is still somebody's work.
	policy, err := drain.Compile(nil, h.Controller)
	if err != nil {
		return err
	}
	replacement.Fate = v1alpha1.FateDiscarded
	if slices.ContainsFunc(policy.Leaving(pods, op.Now), func(v drain.Verdict) bool { return v.Pod.DeletionTimestamp == nil }) {
		replacement.Fate = v1alpha1.FateKept
	}
	return nil
}

// deleteDiscardedNode looks again, since the machine may have registered while it was being terminated.
func (h *handlers) deleteDiscardedNode(ctx context.Context, op *Operation) error {
	node, err := h.successor(ctx, op, op.Replacement.ProviderID)
	if err != nil || node == nil {
		return err
	}
	_, err = h.removeNode(ctx, nodes.Identity(node))
	return err
}
