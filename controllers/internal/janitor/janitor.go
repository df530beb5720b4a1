// Package janitor has the controllers that edit nodes outside any operation. One removes what finished operations and
// requests left on a node, one has the provider remove a machine's protection, and one keeps two node conditions up to date.
package janitor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/controllers/internal/base"
	"github.com/nodeops-dev/nodeops/drivers/machine"
	"github.com/nodeops-dev/nodeops/internal/kube/cached"
	"github.com/nodeops-dev/nodeops/internal/kube/index"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
	"github.com/nodeops-dev/nodeops/internal/node/nodes"
)

// janitor removes from nodes the marks and taints whose owner has ended. A patch that timed out can still be applied after
// the rollback has found nothing to undo.
type janitor struct{ base.Env }

func (j *janitor) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	cached := &corev1.Node{}
	if err := j.Cache.Get(ctx, req.NamespacedName, cached, client.UnsafeDisableDeepCopy); err != nil || !needsSweep(cached) {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	// Check the cache first, to avoid API calls. If it shows a running owner, that owner's end triggers another pass.
	swept := cached.DeepCopy()
	if err := j.sweep(ctx, j.Cache, index.OperationNode, swept); err != nil || !base.NodeChanged(cached, swept) {
		return ctrl.Result{}, err
	}
	// The owners are read after the node, and the patch fails if the node has changed. So an operation that starts meanwhile
	// keeps its marks.
	return editNode(ctx, j.Env, cached, ctrl.Result{RequeueAfter: base.FallbackRequeue}, func(ctx context.Context, node *corev1.Node) error {
		return j.sweep(ctx, j.Live, "spec.node", node)
	})
}

func needsSweep(node *corev1.Node) bool {
	return hasOperationMarks(node) || nodes.HasTaint(node, v1alpha1.SteerTaint)
}

func hasOperationMarks(node *corev1.Node) bool {
	return metav1.HasAnnotation(node.ObjectMeta, v1alpha1.MarksAnnotation) || marks.HasOwnCondition(node, corev1.NodeMaintenanceInProgress)
}

// sweep removes what has no running owner from a copy of the node. byNode is the reader's name for the field spec.node.
func (j *janitor) sweep(ctx context.Context, reader client.Reader, byNode string, node *corev1.Node) error {
	if err := sweepTaint(ctx, reader, node); err != nil || !hasOperationMarks(node) {
		return err
	}
	operations, err := base.Operations(ctx, reader, byNode, node.Name)
	if err != nil {
		return err
	}
	// A running operation may rely on a cordon that it did not place itself. Its end triggers another pass.
	if slices.ContainsFunc(operations, func(op *v1alpha1.NodeOperation) bool { return op.Status.Phase.Started() && !op.Status.Phase.Finished() }) {
		return nil
	}
	ended := marks.HasOwnCondition(node, corev1.NodeMaintenanceInProgress)
	for _, ownership := range marks.Ownerships(node) {
		owner := &v1alpha1.NodeOperation{}
		if err := reader.Get(ctx, client.ObjectKey{Name: ownership.Operation}, owner, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("get operation %s: %w", ownership.Operation, err)
		}
		if owner.UID != ownership.UID || owner.Status.Phase.Finished() {
			j.releaseMarks(node, ownership)
			ended = true
		}
	}
	// End the maintenance only if an owner has ended. A replacement node has the marks of a running operation, and if its
	// MaintenancePlanned were removed here, the two controllers would undo each other for ever.
	if ended {
		marks.EndMaintenance(node, j.Clock.Now())
	}
	return nil
}

// releaseMarks returns the node to service, or puts a hold on it if it was drained. A drained node may be half upgraded,
// by an operation that then could not place its own hold.
func (j *janitor) releaseMarks(node *corev1.Node, ownership marks.Ownership) {
	hold := marks.Hold{Cause: marks.Failed, Owner: ownership.Owner, Reason: "the operation ended without returning the node to service", Time: metav1.NewTime(j.Clock.Now())}
	switch earlier, held := marks.HoldOf(node); {
	case held:
		if earlier.Cause == marks.Drained {
			marks.Lift(node, ownership.Owner, marks.ScaleDownProtection...)
		}
		hold.Cause = marks.Drained // The hold that is there stays, and takes the marks over.
		marks.PutHold(node, hold)
	case marks.HasOwnCondition(node, corev1.NodeDrained):
		marks.Place(node, ownership.Owner, slices.Concat(marks.ScaleDownProtection, marks.RepairProtection(node))...)
		marks.PutHold(node, hold)
	default:
		marks.LiftAll(node, ownership.Owner)
	}
}

func sweepTaint(ctx context.Context, reader client.Reader, node *corev1.Node) error {
	i := slices.IndexFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == v1alpha1.SteerTaint && taint.Value != "" })
	if i < 0 {
		return nil
	}
	name, request := node.Spec.Taints[i].Value, &v1alpha1.NodeOperationRequest{}
	err := reader.Get(ctx, client.ObjectKey{Name: name}, request, client.UnsafeDisableDeepCopy)
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("get request %s: %w", name, err)
	}
	if err != nil || request.Status.Phase.Finished() {
		node.Spec.Taints = slices.Delete(node.Spec.Taints, i, i+1)
	}
	return nil
}

// SetUp adds the package's controllers to the manager.
func SetUp(manager ctrl.Manager, env base.Env, provider machine.Provider) error {
	if err := errors.Join((&conditionReconciler{env}).watch(manager), setUpProtectionReleaser(manager, env, provider)); err != nil {
		return err
	}
	itsNodes := base.Enqueue(func(_ context.Context, op *v1alpha1.NodeOperation) []string {
		if replacement := op.Status.Replacement; replacement != nil {
			return []string{string(op.Spec.Node), string(replacement.Name)}
		}
		return []string{string(op.Spec.Node)}
	})
	taintedNodes := base.Enqueue(func(ctx context.Context, request *v1alpha1.NodeOperationRequest) (tainted []string) {
		if !request.Spec.SteerPods {
			return nil
		}
		all, err := cached.Nodes(ctx, env.Cache)
		if err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "cannot list the nodes to clean up")
		}
		for _, node := range all {
			if nodes.HasTaint(node, v1alpha1.SteerTaint) {
				tainted = append(tainted, node.Name)
			}
		}
		return tainted
	})
	return base.NewController(manager, "janitor", 1).
		For(&corev1.Node{}, base.UpdatesIf(func(_, is *corev1.Node) bool { return needsSweep(is) })).
		Watches(&v1alpha1.NodeOperation{}, itsNodes, base.UpdatesIf(base.EndedOrReplaced)).
		Watches(&v1alpha1.NodeOperationRequest{}, taintedNodes, base.UpdatesIf(base.RequestChanged)).
		Complete(&janitor{env})
}

// editNode changes a node outside any operation, and then returns next. While the cluster is frozen, it only requeues.
func editNode(ctx context.Context, env base.Env, cached *corev1.Node, next ctrl.Result, change func(context.Context, *corev1.Node) error) (ctrl.Result, error) {
	if frozen, err := env.Frozen(ctx); frozen || err != nil {
		return base.RetryRaces(ctrl.Result{RequeueAfter: base.FallbackRequeue}, err)
	}
	// A call that hung would block the controller's only worker.
	ctx, cancel := context.WithTimeout(ctx, base.StepTimeout)
	defer cancel()
	var failure error
	err := marks.Edit(ctx, env.Live, nodes.Identity(cached), func(node *corev1.Node) { failure = change(ctx, node) })
	if errors.Is(err, marks.ErrGone) {
		return next, nil
	}
	return base.RetryRaces(next, errors.Join(failure, err))
}

// plannedAfter delays the MaintenancePlanned condition, which saves a write for an operation that starts at once.
const plannedAfter = 5 * time.Second

// conditionReconciler maintains the two node conditions that no handler can. It sets and removes MaintenancePlanned, since
// a queued operation has no finalizer and so could not undo it. It removes Drained once someone uncordons the node.
type conditionReconciler struct{ base.Env }

func (r *conditionReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var cached corev1.Node
	if err := r.Cache.Get(ctx, req.NamespacedName, &cached, client.UnsafeDisableDeepCopy); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	next, err := r.nextOperation(ctx, &cached)
	if err != nil {
		return ctrl.Result{}, err
	}
	var result ctrl.Result
	now := r.Clock.Now()
	if next != nil {
		result.RequeueAfter = max(next.CreationTimestamp.Add(plannedAfter).Sub(now), 0)
	}
	setConditions := func(node *corev1.Node) {
		if next == nil || marks.HasOwnCondition(node, corev1.NodeMaintenanceInProgress) {
			marks.RemoveConditions(node, corev1.NodeMaintenancePlanned)
		} else if result.RequeueAfter == 0 {
			marks.AddConditions(node, now, marks.ConditionMessage(next.Spec.Type, next.Name), corev1.NodeMaintenancePlanned)
		}
		if !node.Spec.Unschedulable {
			marks.RemoveConditions(node, corev1.NodeDrained)
		}
	}
	wanted := cached.DeepCopy()
	if setConditions(wanted); !base.NodeChanged(&cached, wanted) {
		return result, nil
	}
	return editNode(ctx, r.Env, &cached, result, func(_ context.Context, node *corev1.Node) error {
		setConditions(node)
		return nil
	})
}

// nextOperation returns the oldest operation that has yet to take the node out of service, or nil.
func (r *conditionReconciler) nextOperation(ctx context.Context, node *corev1.Node) (next *v1alpha1.NodeOperation, err error) {
	operations, err := base.Operations(ctx, r.Cache, index.OperationNode, node.Name)
	for _, op := range operations {
		// Each pass of a rollback removes the condition, and adding it again would trigger another pass.
		if op.Status.Phase == v1alpha1.PhaseRollingBack {
			return nil, nil
		}
		targetUID := op.Spec.TargetUID
		if op.Status.Target != nil {
			targetUID = op.Status.Target.UID
		}
		if plansMaintenance(op) && (targetUID == "" || targetUID == node.UID) && (next == nil || base.OldestFirst(op, next) < 0) {
			next = op
		}
	}
	return next, err
}

func plansMaintenance(op *v1alpha1.NodeOperation) bool {
	return op.Spec.Type != v1alpha1.Join && op.Status.Drain == nil && op.Status.Cause == nil && !op.Status.Phase.Finished() &&
		!op.Spec.Cancel && op.DeletionTimestamp == nil && op.Status.Reason != v1alpha1.ReasonRequestMissing
}

func (r *conditionReconciler) watch(manager ctrl.Manager) error {
	itsNode := base.Enqueue(func(_ context.Context, op *v1alpha1.NodeOperation) []string { return []string{string(op.Spec.Node)} })
	hasConditions := predicate.Funcs{CreateFunc: func(e event.CreateEvent) bool {
		node := e.Object.(*corev1.Node)
		return marks.HasOwnCondition(node, corev1.NodeMaintenancePlanned) || marks.HasOwnCondition(node, corev1.NodeDrained)
	}}
	// One worker limits the rate of writes for a request of thousands of nodes, which leaves the API server free for the
	// operations.
	return base.NewController(manager, "signals", 1).
		For(&corev1.Node{}, base.UpdatesIf(base.NodeChanged, hasConditions)).
		Watches(&v1alpha1.NodeOperation{}, itsNode, base.UpdatesIf(func(was, is *v1alpha1.NodeOperation) bool {
			return base.EndedOrReplaced(was, is) || plansMaintenance(was) != plansMaintenance(is)
		})).
		Complete(r)
}
