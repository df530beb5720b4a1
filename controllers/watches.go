package controllers

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

// edited reports whether someone has changed what an object asks for.
func edited(was, is client.Object) bool {
	return was.GetUID() != is.GetUID() || was.GetGeneration() != is.GetGeneration() ||
		!was.GetDeletionTimestamp().Equal(is.GetDeletionTimestamp()) || len(was.GetFinalizers()) != len(is.GetFinalizers()) ||
		!maps.Equal(was.GetAnnotations(), is.GetAnnotations()) || !maps.Equal(was.GetLabels(), is.GetLabels())
}

func endedOrReplaced(was, is *v1alpha1.NodeOperation) bool {
	// After an expired watch, a namesake comes as an update.
	return was.UID != is.UID || was.Status.Phase.Finished() != is.Status.Phase.Finished()
}

func requestMoved(was, is *v1alpha1.NodeOperationRequest) bool {
	return edited(was, is) || was.Status.Phase != is.Status.Phase || was.Status.ObservedRetry != is.Status.ObservedRetry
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
