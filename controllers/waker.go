package controllers

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// waker is a source through which anything can wake a controller's objects by name.
// A call before the controller starts is dropped: it then looks at everything anyway.
type waker struct{ queue atomic.Pointer[queue] }

func (w *waker) Start(_ context.Context, q queue) error {
	w.queue.Store(&q)
	return nil
}

func (w *waker) String() string { return "wake-ups" }

func (w *waker) wake(name string) {
	if q := w.queue.Load(); q != nil {
		(*q).Add(named(name))
	}
}

// wakeSoon makes one pass of a burst of calls.
func (w *waker) wakeSoon(name string) { w.wakeAfter(named(name), summaryPace/2) }

// wakeAfter puts off nothing that is due sooner: the queue keeps the earliest of a key's times.
func (w *waker) wakeAfter(key reconcile.Request, delay time.Duration) {
	if q := w.queue.Load(); q != nil {
		(*q).AddAfter(key, delay)
	}
}

func named(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Name: name}}
}
