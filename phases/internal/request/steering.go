package request

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/kube/apiserver"
	"github.com/nodeops-dev/nodeops/internal/kube/cached"
	"github.com/nodeops-dev/nodeops/internal/kube/reply"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
	"github.com/nodeops-dev/nodeops/internal/node/nodes"
)

// AwaitSteering taints the targets, and waits until all of them have the taint.
func (h *Handlers) AwaitSteering(ctx context.Context, r *Request) (fsm.Outcome, error) {
	if complete, err := h.steer(ctx, r); !complete || err != nil {
		return fsm.Wait(report(v1alpha1.ReasonCreatingOperations, "adding the steerPods taint to the queued nodes")).Until(r.Now.Add(cacheLag)), err
	}
	return done, nil
}

// SteerPods keeps the taints up to date, unless the cluster is frozen. It never waits.
func (h *Handlers) SteerPods(ctx context.Context, r *Request) (_ fsm.Outcome, err error) {
	if !r.Frozen {
		_, err = h.steer(ctx, r)
	}
	return done, err
}

// steer taints the targets that are not cordoned yet, and reports whether it has finished. The taint is only a hint to the
// scheduler, so a refused patch gives a warning and does not stop the request.
func (h *Handlers) steer(ctx context.Context, r *Request) (bool, error) {
	waiting := map[types.UID]bool{}
	for _, child := range r.Children {
		waiting[child.Spec.TargetUID] = !child.Status.Phase.Finished() && child.Status.Drain == nil
	}
	complete, err := h.syncTaints(ctx, r, waiting, func() ([]*corev1.Node, error) { return cached.Nodes(ctx, h.Cache) })
	if reply.Refused(err) {
		r.warning += "; warning: steerPods: " + err.Error()
		return true, nil
	}
	return complete, err
}

// StopSteering removes the request's taints. It uses uncached reads, because it is the last check.
func (h *Handlers) StopSteering(ctx context.Context, r *Request) error {
	storedNodes := func() ([]*corev1.Node, error) { return apiserver.StoredNodes(ctx, h.Live) }
	for {
		if complete, err := h.syncTaints(ctx, r, nil, storedNodes); complete || err != nil {
			return err
		}
	}
}

// syncTaints puts the request's taint on the wanted nodes, and removes it from the others. The taint's value is the
// request's name, which shows who owns it.
func (h *Handlers) syncTaints(ctx context.Context, r *Request, wanted map[types.UID]bool, listNodes func() ([]*corev1.Node, error)) (complete bool, err error) {
	if !r.Object.Spec.SteerPods {
		return true, nil
	}
	all, err := listNodes()
	if err != nil {
		return false, err
	}
	taint := corev1.Taint{Key: v1alpha1.SteerTaint, Value: r.Object.Name, Effect: corev1.TaintEffectPreferNoSchedule}
	ours := func(t corev1.Taint) bool { return t.Key == taint.Key && t.Value == taint.Value }
	lacks := func(node *corev1.Node) bool { return wanted[node.UID] && !nodes.HasTaint(node, taint.Key) }

	var toUpdate []v1alpha1.NodeIdentity
	for _, node := range all {
		if lacks(node) || (!wanted[node.UID] && slices.ContainsFunc(node.Spec.Taints, ours)) {
			toUpdate = append(toUpdate, nodes.Identity(node))
		}
	}
	return len(toUpdate) <= maxWrites, writeBatch(ctx, h.Parallelism, toUpdate, func(ctx context.Context, id v1alpha1.NodeIdentity) error {
		err := marks.Edit(ctx, h.Live, id, func(node *corev1.Node) {
			if lacks(node) {
				node.Spec.Taints = append(node.Spec.Taints, taint)
			} else if !wanted[node.UID] {
				node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, ours)
			}
		})
		if errors.Is(err, marks.ErrGone) {
			return nil
		}
		return err
	})
}
