package phases

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/marks"
)

// Operation is the subject of one step. Handlers change only its Record.
type Operation struct {
	Name        string
	UID         types.UID
	Annotations map[string]string
	// Request is the name of the request that owns the operation, if any.
	Request string
	Spec    *v1alpha1.NodeOperationSpec

	// Record is saved with the step's result.
	*v1alpha1.Record
	Committed bool
	Cause     *v1alpha1.Cause

	Now time.Time
}

func (op *Operation) owner() marks.Owner { return marks.Owner{Operation: op.Name, UID: op.UID} }

func (op *Operation) drainSpec() v1alpha1.DrainSpec {
	return ptr.Deref(op.Spec.Drain, v1alpha1.DrainSpec{})
}

func (op *Operation) forces() bool { return op.drainSpec().OnTimeout == v1alpha1.OnTimeoutForce }

// target returns the node that the operation is pinned to. If that is gone, the
// error is a refusal, and is also marks.ErrGone.
func (h *handlers) target(ctx context.Context, op *Operation) (*corev1.Node, error) {
	return h.node(ctx, *op.Target)
}

func (h *handlers) node(ctx context.Context, id v1alpha1.NodeIdentity) (*corev1.Node, error) {
	node, err := marks.Get(ctx, h.Cache, id)
	if errors.Is(err, marks.ErrGone) {
		// The cache may only be behind, and a node's end is too grave to take from it.
		return h.freshNode(ctx, id)
	}
	return node, err
}

// freshNode is node, by no cache's word.
func (h *handlers) freshNode(ctx context.Context, id v1alpha1.NodeIdentity) (*corev1.Node, error) {
	node, err := marks.Get(ctx, h.Live, id)
	return node, refuseIfGone(id, err)
}

func (h *handlers) edit(ctx context.Context, id v1alpha1.NodeIdentity, change func(*corev1.Node)) error {
	return refuseIfGone(id, marks.Edit(ctx, h.Live, id, change))
}

func refuseIfGone(id v1alpha1.NodeIdentity, err error) error {
	if !errors.Is(err, marks.ErrGone) {
		return err
	}
	message := fmt.Sprintf("node %s was deleted, or is now another node of that name", id.Name)
	return &refusal{reason: v1alpha1.ReasonTargetGone, message: message, cause: err}
}

func ignoreGone(err error) error {
	if errors.Is(err, marks.ErrGone) {
		return nil
	}
	return err
}
