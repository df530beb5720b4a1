package base

import (
	"context"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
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
)

const (
	// FirstBackoff and MaxBackoff bound the wait after a failed pass.
	FirstBackoff, MaxBackoff = 100 * time.Millisecond, 30 * time.Second
	// MinRequeue means "at once", since a RequeueAfter of zero means "never".
	MinRequeue = time.Millisecond
	// FallbackRequeue covers for an event that never comes, or a clock that jumps.
	FallbackRequeue = 30 * time.Second
)

// NewController starts to build a controller. The name appears in metrics and logs.
func NewController(manager ctrl.Manager, name string, workers int) *builder.Builder {
	return ctrl.NewControllerManagedBy(manager).Named(name).WithOptions(controller.Options{
		MaxConcurrentReconciles: workers,
		// The default backs off for up to 17 minutes, far past most deadlines.
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](FirstBackoff, MaxBackoff),
	})
}

// Edited reports whether an object's spec or metadata has changed.
func Edited(was, is client.Object) bool {
	return was.GetUID() != is.GetUID() || was.GetGeneration() != is.GetGeneration() ||
		!was.GetDeletionTimestamp().Equal(is.GetDeletionTimestamp()) || len(was.GetFinalizers()) != len(is.GetFinalizers()) ||
		!maps.Equal(was.GetAnnotations(), is.GetAnnotations()) || !maps.Equal(was.GetLabels(), is.GetLabels())
}

// EndedOrReplaced reports whether an operation has finished, or has been replaced
// by a new one with the same name. After a watch expires, a replacement arrives as an update.
func EndedOrReplaced(was, is *v1alpha1.NodeOperation) bool {
	return was.UID != is.UID || was.Status.Phase.Finished() != is.Status.Phase.Finished()
}

// RequestChanged reports whether a request was edited, changed phase, or began a retry.
func RequestChanged(was, is *v1alpha1.NodeOperationRequest) bool {
	return Edited(was, is) || was.Status.Phase != is.Status.Phase || was.Status.ObservedRetry != is.Status.ObservedRetry
}

// NodeChanged reports whether a node's metadata, spec or status has changed.
func NodeChanged(was, is *corev1.Node) bool {
	return Edited(was, is) || NodeStateChanged(was, is)
}

// NodeStateChanged reports whether a node's spec or status has changed, or another node has taken its name.
func NodeStateChanged(was, is *corev1.Node) bool {
	return was.UID != is.UID || !equality.Semantic.DeepEqual(&was.Spec, &is.Spec) || !equality.Semantic.DeepEqual(&was.Status, &is.Status)
}

// UpdatesIf passes the updates that matter, and all creations and deletions. Further predicates must pass too.
func UpdatesIf[T client.Object](matters func(was, is T) bool, further ...predicate.Predicate) builder.Predicates {
	updates := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return matters(e.ObjectOld.(T), e.ObjectNew.(T)) }}
	return builder.WithPredicates(append(further, updates)...)
}

// OnEvent calls do with the object of every event.
func OnEvent[T client.Object](do func(context.Context, T)) handler.EventHandler {
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, _ queue) { do(ctx, e.Object.(T)) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, _ queue) { do(ctx, e.ObjectNew.(T)) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, _ queue) { do(ctx, e.Object.(T)) },
	}
}

// Enqueue queues the names that the function returns for the object of every event.
func Enqueue[T client.Object](names func(context.Context, T) []string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) (requests []reconcile.Request) {
		for _, name := range names(ctx, object.(T)) {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Name: name}})
		}
		return requests
	})
}

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Waker is a watch source through which any code can queue a controller's objects by name. It keeps the
// calls that come before it has started, since a controller's sources start in any order.
type Waker struct {
	mu    sync.Mutex
	queue queue
	// early has the shortest delay that was asked for each object before the start.
	early map[client.ObjectKey]time.Duration
}

// Start implements source.Source.
func (w *Waker) Start(_ context.Context, q queue) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for key, delay := range w.early {
		q.AddAfter(reconcile.Request{NamespacedName: key}, delay)
	}
	w.queue, w.early = q, nil
	return nil
}

func (w *Waker) String() string { return "wake-ups" }

// Wake queues a cluster-scoped object now.
func (w *Waker) Wake(name string) { w.WakeAfter(client.ObjectKey{Name: name}, 0) }

// WakeSoon queues a cluster-scoped object in half a second, so that a burst of calls causes one pass.
func (w *Waker) WakeSoon(name string) { w.WakeAfter(client.ObjectKey{Name: name}, time.Second/2) }

// WakeAfter queues an object after the delay, unless it is already due sooner.
func (w *Waker) WakeAfter(key client.ObjectKey, delay time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.queue != nil {
		w.queue.AddAfter(reconcile.Request{NamespacedName: key}, delay)
		return
	}
	if w.early == nil {
		w.early = map[client.ObjectKey]time.Duration{}
	}
	if asked, found := w.early[key]; !found || delay < asked {
		w.early[key] = delay
	}
}
