package controllers

import (
	"context"
	"sync"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/freshness"
)

const (
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// soon stands for "at once" where zero would mean "never".
	soon = time.Millisecond
)

// memory is what a reconciler keeps of one unfinished object between passes. Losing it costs one read.
type memory[T client.Object] struct {
	// latest is the newest copy that the server has given us, if known is set.
	// A handler that ran on an older one could redo what a later phase has undone.
	latest T
	known  bool
	// doubted is set when a call has failed, and may or may not have changed the object.
	doubted bool

	savedAt  time.Time
	failures int
}

// memories holds a memory for each name. The work queue gives a name to one worker at a time.
type memories[T client.Object] struct {
	mu     sync.Mutex
	byName map[string]*memory[T]
}

func (m *memories[T]) of(name string) *memory[T] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byName == nil {
		m.byName = map[string]*memory[T]{}
	}
	if m.byName[name] == nil {
		m.byName[name] = &memory[T]{}
	}
	return m.byName[name]
}

func (m *memories[T]) forget(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byName, name)
}

// freshest returns the cached copy, or a newer one. With nothing to compare it
// to, as after a change of leader or a lost reply, it asks the server.
func (m *memory[T]) freshest(ctx context.Context, live client.Reader, cached, empty T) (T, error) {
	if !m.known || m.latest.GetUID() != cached.GetUID() {
		err := live.Get(ctx, client.ObjectKeyFromObject(cached), empty)
		m.note(empty, err)
		return empty, err
	}
	if freshness.Newer(cached.GetResourceVersion(), m.latest.GetResourceVersion()) {
		m.latest = cached
	}
	return m.latest, nil
}

// note remembers the outcome of a call that read or wrote the object.
func (m *memory[T]) note(object T, err error) {
	// Left out, they are kept by the server and cost neither side any work.
	object.SetManagedFields(nil)
	m.latest, m.known, m.doubted = object, err == nil, err != nil
}

// requeue says when to come back: at wakeAt, or after a back-off if the handler failed.
func (m *memory[T]) requeue(now, wakeAt time.Time, failed bool) ctrl.Result {
	if !failed {
		m.failures = 0
	} else {
		m.failures = min(m.failures+1, 16)
		wakeAt = fsm.Earliest(wakeAt, now.Add(min(firstBackoff<<(m.failures-1), maxBackoff)))
	}
	if wakeAt.IsZero() {
		return ctrl.Result{}
	}
	return ctrl.Result{RequeueAfter: max(wakeAt.Sub(now), soon)}
}
