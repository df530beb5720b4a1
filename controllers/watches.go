package controllers

import (
	"context"
	"maps"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/index"
	"github.com/nodeops-dev/nodeops/internal/nodes"
)

const requestWorkers = 4

func (r *operationReconciler) watch(manager ctrl.Manager, workers int, waker *waker, wakeNamespace func(string)) error {
	// wakeOn wakes the operations that an index key leads to, or with no key all. A queued one
	// too may have slept through its node's end while everything was frozen.
	wakeOn := func(ctx context.Context, options ...client.ListOption) {
		var list v1alpha1.NodeOperationList
		if err := r.cache.List(ctx, &list, append(options, client.UnsafeDisableDeepCopy)...); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "cannot find the operations to wake")
		}
		for i := range list.Items {
			if op := &list.Items[i]; !op.Status.Phase.Finished() {
				waker.wake(op.Name)
			}
		}
	}
	return ctrl.NewControllerManagedBy(manager).Named("nodeoperation").WithOptions(controllerOptions(workers)).
		For(&v1alpha1.NodeOperation{}, changed(func(was, is *v1alpha1.NodeOperation) bool {
			return edited(was, is) || was.Status.Phase != is.Status.Phase
		})).
		WatchesRawSource(waker).
		Watches(&corev1.Node{}, on(func(ctx context.Context, node *corev1.Node) {
			wakeOn(ctx, client.MatchingFields{index.OperationNode: node.Name})
			if node.Spec.ProviderID != "" {
				wakeOn(ctx, client.MatchingFields{index.OperationNode: node.Spec.ProviderID})
			}
		}), changed(nodeChanged)).
		Watches(&storagev1.VolumeAttachment{}, on(func(ctx context.Context, attachment *storagev1.VolumeAttachment) {
			wakeOn(ctx, client.MatchingFields{index.OperationNode: attachment.Spec.NodeName})
		})).
		Watches(&policyv1.PodDisruptionBudget{}, on(func(_ context.Context, budget *policyv1.PodDisruptionBudget) {
			wakeNamespace(budget.Namespace)
		})).
		Watches(&batchv1.Job{}, on(func(_ context.Context, job *batchv1.Job) {
			if name := job.Annotations[v1alpha1.OperationAnnotation]; name != "" {
				waker.wake(name)
			}
		})).
		Watches(&corev1.Namespace{}, on(func(ctx context.Context, _ *corev1.Namespace) { wakeOn(ctx) })).
		Complete(r)
}

func (r *requestReconciler) watch(manager ctrl.Manager, waker *waker) error {
	wakeUnfinished := func(ctx context.Context, wake func(string)) {
		var list v1alpha1.NodeOperationRequestList
		if err := r.cache.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "cannot find the requests to wake")
		}
		for i := range list.Items {
			if !list.Items[i].Status.Phase.Finished() {
				wake(list.Items[i].Name)
			}
		}
	}
	return ctrl.NewControllerManagedBy(manager).Named("nodeoperationrequest").WithOptions(controllerOptions(requestWorkers)).
		For(&v1alpha1.NodeOperationRequest{}, changed(requestMoved)).
		WatchesRawSource(waker).
		// Any request may be another's predecessor.
		Watches(&v1alpha1.NodeOperationRequest{}, on(func(ctx context.Context, moved *v1alpha1.NodeOperationRequest) {
			wakeUnfinished(ctx, waker.wake)
			for _, predecessor := range moved.Spec.After {
				waker.wake(string(predecessor))
			}
		}), changed(requestMoved)).
		Watches(&v1alpha1.NodeOperation{}, on(func(_ context.Context, op *v1alpha1.NodeOperation) {
			if request := op.Request(); request != nil {
				waker.wakeSoon(request.Name)
			}
		})).
		Watches(&corev1.Node{}, on(func(ctx context.Context, _ *corev1.Node) { wakeUnfinished(ctx, waker.wakeSoon) }), changed(nodeChanged)).
		Watches(&corev1.Namespace{}, on(func(ctx context.Context, _ *corev1.Namespace) { wakeUnfinished(ctx, waker.wake) })).
		Complete(r)
}

// A pass of the admitter looks at every operation and node, so it is spared the events that it caused itself.
func (a *admitter) watch(manager ctrl.Manager) error {
	pass := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{named("admission")}
	})
	firstAttempts := predicate.Funcs{CreateFunc: func(e event.CreateEvent) bool {
		_, retry := e.Object.GetAnnotations()[v1alpha1.RetryAnnotation]
		return retry || !e.Object.(*v1alpha1.NodeOperation).Spec.Queued
	}}
	return ctrl.NewControllerManagedBy(manager).Named("admitter").WithOptions(controllerOptions(1)).
		Watches(&v1alpha1.NodeOperation{}, pass, builder.WithPredicates(firstAttempts, updates(func(was, is *v1alpha1.NodeOperation) bool {
			// After an expired watch, a namesake comes as an update.
			return was.UID != is.UID || was.Status.Phase.Finished() != is.Status.Phase.Finished() || wantsToStart(was) != wantsToStart(is) ||
				(was.Request() == nil) != (is.Request() == nil) || was.Status.WantedLock != is.Status.WantedLock
		}))).
		Watches(&v1alpha1.NodeOperationRequest{}, pass, changed(requestMoved)).
		Watches(&corev1.Node{}, pass, changed(availabilityChanged)).
		Watches(&v1alpha1.DatabaseCluster{}, pass, changed(databaseChanged)).
		Watches(&corev1.Namespace{}, pass).
		Complete(a)
}

// availabilityChanged passes over an operation's own marking of its node: the node
// counts as unavailable until the operation ends, and that brings a pass.
func availabilityChanged(was, is *corev1.Node) bool {
	differs := func(key string) bool { return was.Annotations[key] != is.Annotations[key] }
	if was.UID != is.UID || nodes.Ready(was) != nodes.Ready(is) {
		return true
	}
	return !differs(v1alpha1.MarksAnnotation) &&
		(differs(v1alpha1.HoldAnnotation) || was.Spec.Unschedulable != is.Spec.Unschedulable || !maps.Equal(was.Labels, is.Labels))
}

func controllerOptions(workers int) controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: workers,
		// The default backs off for up to 17 minutes, far past most deadlines.
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstBackoff, maxBackoff),
	}
}

// edited reports whether someone has changed what an object asks for.
func edited(was, is client.Object) bool {
	return was.GetUID() != is.GetUID() || was.GetGeneration() != is.GetGeneration() ||
		!was.GetDeletionTimestamp().Equal(is.GetDeletionTimestamp()) || len(was.GetFinalizers()) != len(is.GetFinalizers()) ||
		!maps.Equal(was.GetAnnotations(), is.GetAnnotations()) || !maps.Equal(was.GetLabels(), is.GetLabels())
}

func requestMoved(was, is *v1alpha1.NodeOperationRequest) bool {
	return edited(was, is) || was.Status.Phase != is.Status.Phase
}

func nodeChanged(was, is *corev1.Node) bool {
	return edited(was, is) || !equality.Semantic.DeepEqual(&was.Spec, &is.Spec) || !equality.Semantic.DeepEqual(&was.Status, &is.Status)
}

func updates[T client.Object](matters func(was, is T) bool) predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return matters(e.ObjectOld.(T), e.ObjectNew.(T)) }}
}

// changed passes every creation and deletion, and the updates that matter.
func changed[T client.Object](matters func(was, is T) bool) builder.Predicates {
	return builder.WithPredicates(updates(matters))
}

// on calls do for every event.
func on[T client.Object](do func(context.Context, T)) handler.EventHandler {
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, _ queue) { do(ctx, e.Object.(T)) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, _ queue) { do(ctx, e.ObjectNew.(T)) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, _ queue) { do(ctx, e.Object.(T)) },
	}
}
