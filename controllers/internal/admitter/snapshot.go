package admitter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/controllers/internal/base"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/kube/cached"
	"github.com/nodeops-dev/nodeops/internal/kube/freshness"
	"github.com/nodeops-dev/nodeops/internal/rollout/admission"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
)

// view is a snapshot for admission, and the cached objects that it was made from.
type view struct {
	admission.Snapshot
	operations  map[types.UID]*v1alpha1.NodeOperation
	requests    map[string]*v1alpha1.NodeOperationRequest
	nodeObjects map[string]*corev1.Node
	// changesAt is when to look again if no event comes. It is zero while nothing waits.
	changesAt time.Time
}

// buildView reads the cache, brings the grants up to date, and returns the snapshot to decide on.
func (a *Admitter) buildView(ctx context.Context) (*view, error) {
	operations, err := cached.Operations(ctx, a.Cache)
	if err != nil {
		return nil, err
	}
	v := &view{Snapshot: admission.Snapshot{Limits: a.limits}, operations: make(map[types.UID]*v1alpha1.NodeOperation, len(operations))}
	children := map[types.UID][]*v1alpha1.NodeOperation{}
	var pending []*v1alpha1.NodeOperation
	for _, op := range operations {
		v.operations[op.UID] = op
		if request := op.Request(); request != nil {
			children[request.UID] = append(children[request.UID], op)
		}
		if op.Status.Phase.Queued() && wantsToStart(op) {
			pending = append(pending, op)
		}
	}
	if err := a.reviewGrants(ctx, v.operations); err != nil {
		return nil, err
	}
	if err := a.grantLateLocks(ctx, v); err != nil {
		return nil, err
	}
	pending = slices.DeleteFunc(pending, func(op *v1alpha1.NodeOperation) bool { return a.grants[op.UID] != nil })
	a.estimator.keepOnly(v.operations)
	frozen, err := a.Frozen(ctx)
	if err != nil || frozen || len(pending) == 0 {
		// There is nothing to decide, but the uncached copies of nodes must not pile up.
		return v, cmp.Or(err, a.forgetSeenNodes(ctx))
	}

	v.changesAt = a.Clock.Now().Add(base.FallbackRequeue)
	allNodes, err := a.addNodes(ctx, v, pending)
	if err != nil {
		return nil, err
	}
	requests, err := a.addRequests(ctx, v, children, allNodes)
	if err != nil {
		return nil, err
	}
	a.addActive(v)
	v.markSpares()
	addWaiting(v, pending, requests)
	if err := a.addDatabases(ctx, v, children); err != nil {
		return nil, err
	}
	a.delayRefused(v)
	v.Estimate = func(op *admission.Operation) admission.DrainEstimate {
		return a.estimator.estimate(ctx, v.operations[op.UID], a.grants[op.UID] != nil)
	}
	var budgets policyv1.PodDisruptionBudgetList
	if err := a.Cache.List(ctx, &budgets, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("list budgets: %w", err)
	}
	v.Allowances = fleet.Allowances(budgets.Items)
	return v, nil
}

func wantsToStart(op *v1alpha1.NodeOperation) bool {
	return !op.Spec.Paused && !op.Spec.Cancel && op.DeletionTimestamp == nil && (!op.Spec.Queued || op.Request() != nil)
}

// forgetSeenNodes drops the newer copies that the cache has caught up with.
func (a *Admitter) forgetSeenNodes(ctx context.Context) error {
	for name, newer := range a.newerNodes {
		var seen corev1.Node
		err := a.Cache.Get(ctx, client.ObjectKey{Name: name}, &seen, client.UnsafeDisableDeepCopy)
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("get node %s: %w", name, err)
		}
		if err != nil || !freshness.Newer(newer.ResourceVersion, seen.ResourceVersion) {
			delete(a.newerNodes, name)
		}
	}
	return nil
}

func (a *Admitter) addNodes(ctx context.Context, v *view, pending []*v1alpha1.NodeOperation) ([]*corev1.Node, error) {
	if err := a.forgetSeenNodes(ctx); err != nil {
		return nil, err
	}
	all, err := cached.Nodes(ctx, a.Cache)
	if err != nil {
		return nil, err
	}
	v.Nodes, v.nodeObjects = make(map[string]admission.Node, len(all)), make(map[string]*corev1.Node, len(all))
	for _, node := range all {
		if newer := a.newerNodes[node.Name]; newer != nil && freshness.Newer(newer.ResourceVersion, node.ResourceVersion) {
			node = newer
		}
		v.addNode(node)
	}
	// No limit applies to an operation whose node is missing, so confirm that with an uncached read.
	for _, op := range pending {
		if _, known := v.Nodes[string(op.Spec.Node)]; known || op.Spec.Node == "" || op.Request() != nil {
			continue
		}
		node := &corev1.Node{}
		if err := a.Live.Get(ctx, client.ObjectKey{Name: string(op.Spec.Node)}, node); err == nil {
			v.addNode(node)
		} else if !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("get node %s: %w", op.Spec.Node, err)
		}
	}
	return all, nil
}

func (v *view) addNode(node *corev1.Node) {
	v.Nodes[node.Name], v.nodeObjects[node.Name] = admission.NodeOf(node), node
}

// addRequests adds the limits of the active requests to the view, and returns their UIDs.
func (a *Admitter) addRequests(ctx context.Context, v *view, children map[types.UID][]*v1alpha1.NodeOperation, allNodes []*corev1.Node) (map[types.UID]bool, error) {
	var list v1alpha1.NodeOperationRequestList
	if err := a.Cache.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("list requests: %w", err)
	}
	known := map[types.UID]bool{}
	v.Requests, v.requests = map[string]*admission.Request{}, map[string]*v1alpha1.NodeOperationRequest{}
	for i := range list.Items {
		request := &list.Items[i]
		if !fleet.Active(request) {
			continue
		}
		latest := fleet.Current(request, children[request.UID])
		limits := fleet.Limits(request, latest, allNodes)
		blocked, windows := fleet.StartBlocker(request, latest, a.Clock.Now())
		limits.Blocker, v.changesAt = blocked, fsm.Earliest(v.changesAt, windows.Changes())
		v.changesAt = fsm.Earliest(v.changesAt, a.pacer.Apply(limits, request, latest, a.grants, a.Clock.Now()))
		v.Requests[request.Name], v.requests[request.Name], known[request.UID] = limits, request, true
	}
	return known, nil
}

// addActive adds the granted operations to the view. One that has started counts even if the store has lost its grant.
func (a *Admitter) addActive(v *view) {
	for uid, op := range v.operations {
		if op.Status.Phase.Queued() || op.Status.Phase.Finished() {
			continue
		}
		active := toAdmission(op)
		active.Locks, active.Ahead = a.withLateLock(op), op.Status.PreparedAhead
		if replacement := op.Status.Replacement; replacement != nil && replacement.Name != "" {
			active.Locks = append(slices.Clone(active.Locks), admission.NodeLock(string(replacement.Name)))
		}
		a.grants[uid] = active
	}
	for _, grant := range a.grants {
		v.Active = append(v.Active, grant)
	}
	slices.SortFunc(v.Active, func(a, b *admission.Operation) int { return cmp.Compare(a.Name, b.Name) })
}

// markSpares marks the replacements of the Cycles that have no slot.
func (v *view) markSpares() {
	for _, op := range v.operations {
		replacement := op.Status.Replacement
		if replacement == nil || op.Status.Phase.Finished() || fleet.HasSlot(op) {
			continue
		}
		if node, found := v.Nodes[string(replacement.Name)]; found {
			node.Spare = true
			v.Nodes[string(replacement.Name)] = node
		}
	}
}

func addWaiting(v *view, pending []*v1alpha1.NodeOperation, requests map[types.UID]bool) {
	// A request's operations count as created when the request was, so that their order does not depend on the fan-out.
	createdAt := make(map[*v1alpha1.NodeOperation]time.Time, len(pending))
	for _, op := range pending {
		createdAt[op] = op.CreationTimestamp.Time
		if request := op.Request(); request != nil && requests[request.UID] {
			createdAt[op] = v.requests[request.Name].CreationTimestamp.Time
		}
	}
	slices.SortFunc(pending, func(a, b *v1alpha1.NodeOperation) int {
		return cmp.Or(createdAt[a].Compare(createdAt[b]), cmp.Compare(a.Name, b.Name))
	})
	for _, op := range pending {
		waiting := toAdmission(op)
		waiting.Prepared = op.Status.PreparedAhead
		if request := op.Request(); request != nil {
			// An operation whose node was deleted is about to end by itself, and needs no slot for that.
			node := v.nodeObjects[waiting.Node]
			gone := op.Spec.TargetUID != "" && waiting.Node != "" && (node == nil || node.UID != op.Spec.TargetUID)
			if gone && waiting.Retry && op.Spec.Type.Removes() && requests[request.UID] {
				// It fails if an earlier attempt removed the node, and that may halt the request.
				limits := v.Requests[request.Name]
				limits.Blocker = cmp.Or(limits.Blocker, admission.Waitf(v1alpha1.ReasonCreatingOperations, "waiting for the retry of node %s, which is gone, to end", waiting.Node))
			}
			if gone || !requests[request.UID] || fleet.Duplicate(v.requests[request.Name], op) {
				continue
			}
		}
		waiting.Locks = append(waiting.Locks, v.NodeLocks(waiting.Node)...)
		v.Waiting = append(v.Waiting, waiting)
	}
}

func toAdmission(op *v1alpha1.NodeOperation) *admission.Operation {
	described := &admission.Operation{Name: op.Name, UID: op.UID, Type: op.Spec.Type, Node: string(op.Spec.Node), Yields: op.Status.Yields}
	if request := op.Request(); request != nil {
		described.Request, described.Group, described.Retry = request.Name, fleet.TargetOf(op).Group, fleet.RetryOf(op) > 0
	}
	return described
}
