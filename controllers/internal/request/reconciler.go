// Package request reconciles NodeOperationRequests. It runs each through the request
// table, on [base.Loop], watches its health checks, and records its failed operations.
package request

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/controllers/internal/admitter"
	"github.com/nodeops-dev/nodeops/controllers/internal/base"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/kube/cached"
	"github.com/nodeops-dev/nodeops/internal/rollout/admission"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
	"github.com/nodeops-dev/nodeops/internal/rollout/restore"
	requestphases "github.com/nodeops-dev/nodeops/phases/request"
)

type (
	tracker = base.Tracker[*v1alpha1.NodeOperationRequest]
	step    = base.Step[*v1alpha1.NodeOperationRequest]
)

// summarySaveInterval is the least time between two saves that only update a request's counts.
const summarySaveInterval = time.Second

// reconciler is the [base.Kind] for requests.
type reconciler struct {
	base.Env
	table *requestphases.Table
	// queue returns what the admitter says a request's queued operations are waiting for.
	queue func(request string) admission.Queue
	// awaitDequeue waits until the admitter has finished dequeuing operations.
	awaitDequeue func(context.Context) error
	health       *healthWatcher
}

func (r *reconciler) loop() reconcile.Reconciler {
	return &base.Loop[*v1alpha1.NodeOperationRequest]{
		Env: r.Env, Kind: r, New: func() *v1alpha1.NodeOperationRequest { return &v1alpha1.NodeOperationRequest{} },
	}
}

func (*reconciler) Idle(*v1alpha1.NodeOperationRequest) bool   { return false }
func (*reconciler) Queued(*v1alpha1.NodeOperationRequest) bool { return false }
func (r *reconciler) Forget(name string)                       { r.health.forget(name) }

func (*reconciler) Status(request *v1alpha1.NodeOperationRequest) *v1alpha1.PhaseStatus {
	return &request.Status.PhaseStatus
}

func (r *reconciler) PassFailed(request *v1alpha1.NodeOperationRequest, err error, _ bool) {
	r.AnnounceRefusal(request, err)
}

func (r *reconciler) Announce(ctx context.Context, s step) {
	r.AnnouncePhase(ctx, s.To, &s.From.Status.PhaseStatus, &s.To.Status.PhaseStatus)
	if soakInterrupted(&s.From.Status, &s.To.Status) {
		r.Events.Eventf(s.To, nil, corev1.EventTypeWarning, "SoakRestarted", "Soak",
			"the soak of stage %s starts again, because the health checks could not be watched for a time", s.To.Status.Stage)
	}
}

// soakInterrupted reports whether a soak was dropped, or started again, for the same targets.
func soakInterrupted(was, is *v1alpha1.NodeOperationRequestStatus) bool {
	if was.Phase != v1alpha1.PhaseSoaking || is.Phase != v1alpha1.PhaseSoaking || was.Rollout == nil || was.Rollout.Soak == nil {
		return false
	}
	return was.Rollout.Updated == is.Rollout.Updated && (is.Rollout.Soak == nil || !is.Rollout.Soak.StartedAt.Equal(&was.Rollout.Soak.StartedAt))
}

// Bypass deals with a request that was restored from a backup, or that has finished and is being deleted.
// It also delays a step until the health checks have their first results.
func (r *reconciler) Bypass(ctx context.Context, t *tracker, request *v1alpha1.NodeOperationRequest) (result ctrl.Result, bypassed bool, err error) {
	switch {
	case restore.Restored(request):
		result, err = r.endRestored(ctx, t, request)
	case request.Status.Phase.Finished() && request.DeletionTimestamp != nil:
		_, err = t.SetFinalizer(ctx, r.Live, request, false)
	case r.health.answerExpected(request, r.Clock.Now()):
		result.RequeueAfter = firstResultWait
	default:
		return ctrl.Result{}, false, nil
	}
	return result, true, err
}

// Step runs one handler on a copy of the request.
func (r *reconciler) Step(ctx context.Context, saved *v1alpha1.NodeOperationRequest, controls base.Controls) (step, error) {
	// A deleted request ends without waiting for its queued operations. One that was being dequeued would outlive it.
	if saved.DeletionTimestamp != nil {
		if err := r.awaitDequeue(ctx); err != nil {
			return step{}, err
		}
	}
	children, err := cached.OperationsOf(ctx, r.Cache, saved.UID)
	if err != nil {
		return step{}, err
	}
	// After a panic or a refused status, status.failures is left as it is, since it may be the cause.
	request, healthy := saved, controls.Fault == nil
	if !healthy {
		r.AnnounceRefusal(saved, controls.Fault)
	} else if request, err = r.withLostFailures(ctx, saved, children); err != nil {
		return step{}, err
	}
	next := request.DeepCopy()
	r.health.restoreFailure(next)
	subject := &requestphases.Request{
		Object: request, Children: fleet.Current(request, children), Summary: &next.Status.Summary,
		Queue: r.queue(request.Name), Frozen: controls.Pause, FreezeMessage: controls.PauseReport.Message, Now: r.Clock.Now(),
		CheckResults: r.health.results(request),
	}
	controls.Cancel = request.Spec.Cancel || request.DeletionTimestamp != nil
	result, err := base.RunStep(ctx, r.table, r.Clock, base.LoadState(request, &request.Status.PhaseStatus), controls, subject)
	if err != nil {
		return step{}, err
	}
	now := r.Clock.Now()
	base.StoreState(&next.Status.PhaseStatus, result.State, request.Generation)
	r.health.publish(next, now)
	if healthy {
		next.Status.Failures = fleet.Failures(next, children)
	}
	base.SetConditions(&next.Status.PhaseStatus, next.Status.Stuck > 0 || next.Status.IsStuck(now), fleet.Blocked(&next.Status), now)
	return step{Result: result, From: saved, To: next, EndPass: func(t *tracker, saved *v1alpha1.NodeOperationRequest, result base.Result) (ctrl.Result, error) {
		return r.endPass(ctx, t, saved, children, result)
	}}, nil
}

// SaveDue delays a save that only updates the counts.
func (*reconciler) SaveDue(s step, savedAt time.Time) (due time.Time, needed bool) {
	was, is := &s.From.Status, &s.To.Status
	if !s.Again && was.ObservedGeneration == s.From.Generation && slices.Equal(was.Failures, is.Failures) && sameRollout(was, is) {
		due = savedAt.Add(summarySaveInterval)
	}
	compared := *is
	if was.EstimatedFinishAt != nil && is.EstimatedFinishAt != nil {
		// The estimate moves with the clock, so a new one is saved only along with another change.
		compared.EstimatedFinishAt = was.EstimatedFinishAt
	}
	return due, !equality.Semantic.DeepEqual(was, &compared)
}

// sameRollout compares the parts of a status that a later pass could not work out again, such as a soak that was interrupted.
func sameRollout(was, is *v1alpha1.NodeOperationRequestStatus) bool {
	equal := equality.Semantic.DeepEqual
	return equal(was.Rollout, is.Rollout) && equal(was.HealthChecks, is.HealthChecks) && equal(was.HealthCheckFailure, is.HealthCheckFailure)
}

// endPass updates the finished children to match the saved status. It then expires a finished request, or requeues.
func (r *reconciler) endPass(ctx context.Context, t *tracker, request *v1alpha1.NodeOperationRequest, children []*v1alpha1.NodeOperation, result base.Result) (ctrl.Result, error) {
	cacheIsBehind, err := r.editChildren(ctx, request, children)
	err = errors.Join(err, r.deleteDuplicates(ctx, request, children))
	failed := result.Err != nil || err != nil
	hasLeftovers := func(op *v1alpha1.NodeOperation) bool { return len(op.Status.Leftovers) > 0 }
	if cacheIsBehind {
		result.WakeAt = fsm.Earliest(result.WakeAt, r.Clock.Now().Add(cachePollInterval))
	} else if request.Status.Phase.Finished() && !failed && !slices.ContainsFunc(children, hasLeftovers) {
		return r.expireUnlessAwaited(ctx, request)
	}
	return t.Requeue(r.Clock.Now(), result.WakeAt, failed), nil
}

// expireUnlessAwaited deletes a request after its time to live, unless a pending request names it in spec.after.
func (r *reconciler) expireUnlessAwaited(ctx context.Context, request *v1alpha1.NodeOperationRequest) (ctrl.Result, error) {
	var all v1alpha1.NodeOperationRequestList
	if err := r.Cache.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return ctrl.Result{}, fmt.Errorf("list requests: %w", err)
	}
	for i := range all.Items {
		if other := &all.Items[i]; !other.Status.Phase.Started() && slices.Contains(other.Spec.After, v1alpha1.ObjectName(request.Name)) {
			return ctrl.Result{}, nil
		}
	}
	return r.Expire(ctx, request, request.Status.FinishedAt, request.Spec.TTLSecondsAfterFinished)
}

// endRestored ends a request that was restored from a backup. It creates no operations, and a retry does not reopen it.
func (r *reconciler) endRestored(ctx context.Context, t *tracker, request *v1alpha1.NodeOperationRequest) (ctrl.Result, error) {
	next := request.DeepCopy()
	status := &next.Status
	if !status.Phase.Finished() {
		base.StoreState(&status.PhaseStatus, base.RestoredState(request, status.Phase, r.Clock.Now()), request.Generation)
		status.Queued, status.PreparedAhead, status.Running, status.Stuck = 0, 0, 0, 0
		status.Phases, status.NextWindow, status.EstimatedFinishAt = nil, nil, nil
	}
	status.ObservedGeneration, status.ObservedRetry = request.Generation, request.Spec.Retry
	base.SetConditions(&status.PhaseStatus, false, false, r.Clock.Now())
	if !equality.Semantic.DeepEqual(&request.Status, status) {
		if err := t.SaveStatus(ctx, r.Live, next); err != nil {
			return ctrl.Result{}, err
		}
		r.Announce(ctx, step{From: request, To: next})
	}
	request, err := t.SetFinalizer(ctx, r.Live, next, false)
	if err != nil {
		return ctrl.Result{}, err
	}
	return r.expireUnlessAwaited(ctx, request)
}

const workers = 4

// SetUp adds the controller to the manager. It fills in the clients of deps.
func SetUp(manager ctrl.Manager, env base.Env, deps requestphases.Deps, admit *admitter.Admitter, waker *base.Waker) error {
	deps.Cache, deps.Live, deps.Namespace, deps.Parallelism = env.Cache, env.Live, env.Controller.Namespace, base.WriteParallelism
	table, err := requestphases.NewTable(deps)
	if err != nil {
		return err
	}
	loop := (&reconciler{
		Env: env, table: table, queue: admit.Queue, awaitDequeue: admit.AwaitDequeue, health: newHealthWatcher(env.Checks, admit, waker.Wake),
	}).loop()
	wakeUnfinished := func(ctx context.Context, wake func(string)) {
		var list v1alpha1.NodeOperationRequestList
		if err := env.Cache.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "cannot find the requests to wake")
		}
		for i := range list.Items {
			if !list.Items[i].Status.Phase.Finished() {
				wake(list.Items[i].Name)
			}
		}
	}
	return base.NewController(manager, "nodeoperationrequest", workers).
		For(&v1alpha1.NodeOperationRequest{}, base.UpdatesIf(base.RequestChanged)).
		WatchesRawSource(waker).
		// Any request may be another's predecessor.
		Watches(&v1alpha1.NodeOperationRequest{}, base.OnEvent(func(ctx context.Context, changedRequest *v1alpha1.NodeOperationRequest) {
			wakeUnfinished(ctx, waker.Wake)
			for _, predecessor := range changedRequest.Spec.After {
				waker.Wake(string(predecessor))
			}
		}), base.UpdatesIf(base.RequestChanged)).
		Watches(&v1alpha1.NodeOperation{}, base.OnEvent(func(_ context.Context, op *v1alpha1.NodeOperation) {
			if request := op.Request(); request != nil {
				waker.WakeSoon(request.Name)
			}
		})).
		Watches(&corev1.Node{}, base.OnEvent(func(ctx context.Context, _ *corev1.Node) { wakeUnfinished(ctx, waker.WakeSoon) }), base.UpdatesIf(base.NodeStateChanged)).
		// This is asked about the node both before and after its change.
		Watches(&corev1.Node{}, base.Enqueue(func(ctx context.Context, node *corev1.Node) []string {
			for _, name := range env.RequestsCounting(ctx, node) {
				waker.WakeSoon(name)
			}
			return nil
		}), base.UpdatesIf(base.Edited)).
		Watches(&corev1.Namespace{}, base.OnEvent(func(ctx context.Context, _ *corev1.Namespace) { wakeUnfinished(ctx, waker.Wake) })).
		Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			// Until the cache has caught up, an operation that it lacks would count as deleted, and so as skipped.
			if err := admit.AwaitFirstDecision(ctx); err != nil {
				return ctrl.Result{}, err
			}
			return loop.Reconcile(ctx, req)
		}))
}
