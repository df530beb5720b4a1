package phases

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/marks"
	"github.com/nodeops-dev/nodeops/internal/nodes"
	"github.com/nodeops-dev/nodeops/internal/text"
)

func (h *handlers) readyToTerminate(ctx context.Context, op *Operation) (fsm.Outcome, error) {
	if op.Replacement != nil {
		// The drain may have taken hours, and the old machine is not given up for one that has died meanwhile.
		node, err := h.freshNode(ctx, op.Replacement.NodeIdentity)
		if err != nil {
			return fsm.Outcome{}, err
		}
		if outcome := op.doneIfReady(node); !outcome.Fires(fsm.Done) {
			return outcome, nil
		}
	}
	if outcome, err := h.evacuating(h.confirmEmpty)(ctx, op); err != nil || !outcome.Fires(fsm.Done) {
		return outcome, err
	}
	if err := h.recheckRemovable(ctx, op); err != nil {
		return fsm.Outcome{}, err
	}
	return doneUnless(h.checkNotRegisteredAgain(ctx, op))
}

// checkNotRegisteredAgain refuses a machine that has another Node by now. A kubelet
// whose Node was deleted registers again when it restarts: with no cordon, and so with pods.
func (h *handlers) checkNotRegisteredAgain(ctx context.Context, op *Operation) error {
	if op.Target.ProviderID == "" {
		return nil
	}
	again, err := h.successor(ctx, op, op.Target.ProviderID)
	if again != nil {
		err = refuse(v1alpha1.ReasonTargetGone, "machine %s has registered again as node %s, which has not been drained", op.Target.ProviderID, again.Name)
	}
	return err
}

// stillEmpty guards an act that comes long after its commit, as when the
// controller or the provider was down: the cordon may have been lifted meanwhile.
func (h *handlers) stillEmpty(ctx context.Context, op *Operation) (fsm.Outcome, error) {
	return h.evacuating(h.whileEmpty(func(context.Context, *Operation, *corev1.Node) (fsm.Outcome, error) { return done() }))(ctx, op)
}

func (h *handlers) terminate(ctx context.Context, op *Operation) (fsm.Outcome, error) {
	node, err := h.target(ctx, op)
	if ignoreGone(err) != nil {
		return fsm.Outcome{}, err
	}
	if err == nil && !nodes.Unreachable(node) {
		if outcome, err := h.stillEmpty(ctx, op); err != nil || !outcome.Fires(fsm.Done) {
			return outcome, err
		}
	}
	if err := h.checkNotRegisteredAgain(ctx, op); err != nil {
		return fsm.Outcome{}, err
	}
	id := op.Target.ProviderID
	step, err := h.Provider.Terminate(ctx, op.change())
	if err != nil {
		return fsm.Outcome{}, fmt.Errorf("terminate %s: %w", id, err)
	}
	return op.follow(step, id, "machine "+id+" to go"), nil
}

func (h *handlers) deleteNode(ctx context.Context, op *Operation) (fsm.Outcome, error) {
	node, err := h.removeNode(ctx, *op.Target)
	if err != nil || node == nil {
		return doneUnless(err)
	}
	held := blocker("Node", node.Name, v1alpha1.ReasonFinalizer, "node %s is held by the finalizer %s", node.Name, text.Some(node.Finalizers, 3))
	held.By = node.Finalizers
	return op.waitFor(held), nil
}

// removeNode deletes a Node, and returns it if a finalizer keeps it.
func (h *handlers) removeNode(ctx context.Context, id v1alpha1.NodeIdentity) (*corev1.Node, error) {
	node, err := marks.Get(ctx, h.Live, id)
	if err == nil && node.DeletionTimestamp == nil {
		err = h.Live.Delete(ctx, node, client.Preconditions{UID: &id.UID})
	}
	switch {
	case errors.Is(err, marks.ErrGone), apierrors.IsNotFound(err), apierrors.IsConflict(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("delete node %s: %w", id.Name, err)
	case len(node.Finalizers) == 0:
		return nil, nil
	}
	return node, nil
}
