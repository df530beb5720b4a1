// Package admitter decides when operations may start. It is the one place that grants
// locks and slots: it stores each grant in a ConfigMap, and only then tells the operation.
package admitter

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/controllers/internal/base"
	"github.com/nodeops-dev/nodeops/controllers/internal/gate"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/kube/reply"
	"github.com/nodeops-dev/nodeops/internal/rollout/admission"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
	"github.com/nodeops-dev/nodeops/internal/rollout/restore"
)

// Admitter lets operations start. Each pass takes a snapshot, calls admission.Decide, stores the new grants, and only then
// publishes them. A grant gives one operation a slot and its locks.
type Admitter struct {
	base.Env
	// Gates must be set before the first pass.
	Gates *gate.Keeper

	limits                     admission.Limits
	wakeOperation, wakeRequest func(name string)
	// waker triggers a pass when no watch event would.
	waker base.Waker
	// pacer applies the stages, interval and health checks of requests.
	pacer fleet.Pacer

	// Only the single worker uses these fields.
	store     grantStore
	estimator drainEstimator
	// grants is nil until the store has been read, and again after a write to it has failed.
	grants grants
	// storeHasRevokedGrant is set while the store still lists a grant that has been revoked.
	storeHasRevokedGrant bool
	// dequeued are the granted operations whose spec.queued has been cleared, though the cache may not show it yet.
	// An entry is false if that write failed.
	dequeued map[types.UID]bool
	// newerNodes are uncached copies of the targets of finished operations. Each is kept until the cache catches up with it.
	newerNodes map[string]*corev1.Node

	// decided is closed by the first decision.
	decided     chan struct{}
	decidedOnce sync.Once
	// dequeuing is held while a pass checks that its requests are current, and then dequeues their operations.
	dequeuing *semaphore.Weighted

	mu           sync.Mutex
	published    grants
	decision     admission.Decision
	failedWrites map[types.UID]refusedWrite
}

// New returns an Admitter. It calls the wake functions when the answer for an operation or a request changes.
func New(env base.Env, limits admission.Limits, listPods podLister, wakeOperation, wakeRequest func(string)) *Admitter {
	return &Admitter{
		Env: env, limits: limits, wakeOperation: wakeOperation, wakeRequest: wakeRequest,
		store:     grantStore{live: env.Live, namespace: env.Controller.Namespace},
		estimator: drainEstimator{Env: env, listPods: listPods, estimates: map[types.UID]datedEstimate{}},
		dequeued:  map[types.UID]bool{}, newerNodes: map[string]*corev1.Node{},
		decided: make(chan struct{}), dequeuing: semaphore.NewWeighted(1), failedWrites: map[types.UID]refusedWrite{},
	}
}

// Answer returns an operation's locks if it has a grant, or else what it is waiting for. A grant from before the operation
// last gave up its locks does not count. A grant to prepare ahead comes with ReasonPreparedAhead, since it has no slot.
func (a *Admitter) Answer(operation types.UID, yields int32) ([]string, admission.Wait) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if grant := a.published[operation]; grant != nil && grant.Yields == yields && !a.failedWrites[operation].hidesGrant {
		var wait admission.Wait
		if grant.Ahead {
			wait.Reason = v1alpha1.ReasonPreparedAhead
		}
		return append([]string{}, grant.Locks...), wait
	}
	return nil, a.decision.Waits[operation]
}

// Queue returns what a request's queued operations are waiting for.
func (a *Admitter) Queue(request string) admission.Queue {
	a.mu.Lock()
	defer a.mu.Unlock()
	if refusal := a.refusedIn(request); refusal.Blocks() {
		return admission.Queue{Wait: refusal, Idle: true}
	}
	return a.decision.Queues[request]
}

// AwaitFirstDecision returns once the cache shows all that the last leader did, and Queue has answers.
func (a *Admitter) AwaitFirstDecision(ctx context.Context) error {
	select {
	case <-a.decided:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// AwaitDequeue waits for any pass that is dequeuing operations. Later passes dequeue nothing
// for a request that was deleted before the call.
func (a *Admitter) AwaitDequeue(ctx context.Context) error {
	if err := a.dequeuing.Acquire(ctx, 1); err != nil {
		return err
	}
	a.dequeuing.Release(1)
	return nil
}

// Wake asks for a pass.
func (a *Admitter) Wake() { a.waker.Wake(admissionKey) }

// Reconcile makes one pass over all operations.
func (a *Admitter) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	return base.RetryRaces(a.admit(ctx))
}

func (a *Admitter) admit(ctx context.Context) (ctrl.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, base.StepTimeout)
	defer cancel()
	if err := a.loadGrants(ctx); err != nil {
		return ctrl.Result{}, err
	}
	view, err := a.buildView(ctx)
	if err != nil {
		return ctrl.Result{}, err
	}
	pass := gate.Pass{Operations: view.operations, Granted: a.grants, Nodes: view.nodeObjects}
	gatesChangeAt, err := a.Gates.AddGates(ctx, &view.Snapshot, pass)
	if err != nil {
		return ctrl.Result{}, err
	}
	view.changesAt = fsm.Earliest(view.changesAt, gatesChangeAt)
	decision := admission.Decide(view.Snapshot)
	if err := a.dequeuing.Acquire(ctx, 1); err != nil {
		return ctrl.Result{}, err
	}
	defer a.dequeuing.Release(1)
	if stale, err := a.requestIsStale(ctx, view, decision.Start); stale || err != nil {
		// The next pass starts when the cache receives the change.
		return ctrl.Result{RequeueAfter: base.FallbackRequeue}, err
	}
	if err := a.grant(ctx, decision.Start); err != nil {
		if !apierrors.IsConflict(err) {
			a.publish(view, withStoreError(decision, err))
		}
		return ctrl.Result{}, err
	}
	a.Gates.RecordDecision(decision, pass)
	a.publish(view, decision)
	if err := a.dequeue(ctx, view, decision.Start); err != nil || view.changesAt.IsZero() {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: max(view.changesAt.Sub(a.Clock.Now()), base.MinRequeue)}, nil
}

// requestIsStale uses uncached reads to check whether a request that is about to start an operation has been edited or
// deleted. A paused request must not start more work just because a watch is behind.
func (a *Admitter) requestIsStale(ctx context.Context, view *view, starting []*admission.Operation) (bool, error) {
	// checked are the requests that need no further look. The empty name stands for no request.
	checked := map[string]bool{"": true}
	for _, op := range starting {
		if checked[op.Request] {
			continue
		}
		checked[op.Request] = true
		stored := &metav1.PartialObjectMetadata{}
		stored.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("NodeOperationRequest"))
		if err := a.Live.Get(ctx, client.ObjectKey{Name: op.Request}, stored); client.IgnoreNotFound(err) != nil {
			return false, fmt.Errorf("get request %s: %w", op.Request, err)
		}
		// A deletion raises the generation too, but a policy's pause does not.
		cached, paused := view.requests[op.Request], metav1.HasAnnotation(stored.ObjectMeta, v1alpha1.PausedByPolicyAnnotation)
		if stored.UID != cached.UID || stored.Generation != cached.Generation || paused != cached.PausedByPolicy() {
			return true, nil
		}
	}
	return false, nil
}

func (a *Admitter) grant(ctx context.Context, starting []*admission.Operation) error {
	if len(starting) == 0 {
		return nil
	}
	for _, op := range starting {
		a.grants[op.UID] = op
	}
	const onlyIfNew = true
	err := a.store.save(ctx, a.grants, onlyIfNew)
	if err != nil {
		a.grants = nil
	}
	return err
}

// withStoreError makes the operations that would have started report the error that stopped them.
func withStoreError(decision admission.Decision, err error) admission.Decision {
	wait := admission.Waitf(v1alpha1.ReasonRetrying, "%v", err)
	for _, op := range decision.Start {
		if op.Request == "" {
			decision.Waits[op.UID] = wait
		} else {
			decision.Queues[op.Request] = admission.Queue{Wait: wait, Idle: true}
		}
	}
	return decision
}

// publish makes a decision visible to the other reconcilers, and wakes the operations and requests whose answer has
// changed.
func (a *Admitter) publish(view *view, decision admission.Decision) {
	granted := maps.Clone(a.grants)
	a.mu.Lock()
	before, decidedBefore := a.published, a.decision
	a.published, a.decision = granted, decision
	a.mu.Unlock()
	a.decidedOnce.Do(func() { close(a.decided) })

	for uid, grant := range granted {
		if was := before[uid]; was == nil || was.Yields != grant.Yields || addsWantedLock(view.operations[uid], was, grant) {
			a.wakeOperation(grant.Name)
		}
	}
	for uid, wait := range decision.Waits {
		if wait != decidedBefore.Waits[uid] {
			a.wakeOperation(view.operations[uid].Name)
		}
	}
	for _, queues := range []map[string]admission.Queue{decidedBefore.Queues, decision.Queues} {
		for name := range queues {
			if decision.Queues[name] != decidedBefore.Queues[name] {
				a.wakeRequest(name)
			}
		}
	}
}

func addsWantedLock(op *v1alpha1.NodeOperation, was, is *admission.Operation) bool {
	return op != nil && slices.Contains(is.Locks, op.Status.WantedLock) && !slices.Contains(was.Locks, op.Status.WantedLock)
}

// dequeue clears spec.queued on the granted operations. The same write adds the finalizer.
func (a *Admitter) dequeue(ctx context.Context, view *view, starting []*admission.Operation) error {
	var group errgroup.Group
	group.SetLimit(base.WriteParallelism)
	dequeued := make([]bool, len(starting))
	for i, grant := range starting {
		op := view.operations[grant.UID]
		if !op.Spec.Queued {
			continue
		}
		group.Go(func() error {
			changed, err := base.Patch(ctx, a.Live, op, func(changed *v1alpha1.NodeOperation) {
				changed.Spec.Queued = false
				controllerutil.AddFinalizer(changed, v1alpha1.Finalizer)
				restore.Stamp(changed)
				// One empty entry turns off the tracking of field managers, which the API server would redo for every save.
				changed.ManagedFields = []metav1.ManagedFieldsEntry{{}}
			})
			if err == nil && changed.Spec.Queued {
				err = reply.Dropped("spec.queued")
			}
			if err != nil {
				a.RecordFailedWrite(op, err)
				return fmt.Errorf("release operation %s: %w", op.Name, err)
			}
			dequeued[i] = true
			return nil
		})
	}
	err := group.Wait()
	for i, grant := range starting {
		a.dequeued[grant.UID] = dequeued[i]
	}
	return err
}
