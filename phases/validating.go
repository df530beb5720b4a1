package phases

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/admission"
	"github.com/nodeops-dev/nodeops/internal/nodes"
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
