package controllers

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/metrics"
	"github.com/nodeops-dev/nodeops/phases"
)

const (
	// stepTimeout bounds one run of one handler.
	stepTimeout = time.Minute
	// maxSteps bounds one pass, so that a handler that never stops checkpointing still yields.
	maxSteps = 32
)

type operationMemory = memory[*v1alpha1.NodeOperation]

// operationReconciler moves each NodeOperation through its table.
type operationReconciler struct {
	environment
	tables  phases.Tables
	metrics *metrics.Metrics
	// release frees what the drivers keep for an operation that has ended.
	release  func(name string)
	memories memories[*v1alpha1.NodeOperation]
}

func (r *operationReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	op := &v1alpha1.NodeOperation{}
	err := r.cache.Get(ctx, req.NamespacedName, op, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) {
		r.release(req.Name)
		r.memories.forget(req.Name)
		return ctrl.Result{}, nil
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	cached, m := op, r.memories.of(req.Name)
	idle := !cached.Status.Phase.Started() || cached.Status.Phase.Finished()
	if idle && !m.known && !m.doubted {
		// In these phases no handler acts, and a write on a stale copy only conflicts.
		m.latest, m.known = cached, true
	}
	if op, err = m.freshest(ctx, r.live, cached, &v1alpha1.NodeOperation{}); err != nil {
		return retryRaces(ctrl.Result{}, err)
	}
	outcome, err := r.advance(ctx, m, op)
	if idle && err == nil && outcome.IsZero() && m.latest.ResourceVersion == cached.ResourceVersion {
		// The cache has caught up, and thousands of queued or finished operations need no second copy.
		r.memories.forget(req.Name)
	}
	return retryRaces(outcome, err)
}

// advance steps the table until it waits or ends.
func (r *operationReconciler) advance(ctx context.Context, m *operationMemory, op *v1alpha1.NodeOperation) (ctrl.Result, error) {
	table := r.tables.For(&op.Spec)
	if table == nil {
		return ctrl.Result{}, reconcile.TerminalError(fmt.Errorf("this controller has no table for a %s of this target", op.Spec.Type))
	}
	var faults map[v1alpha1.Phase]error
	for range maxSteps {
		if op.Status.Phase.Finished() {
			return r.conclude(ctx, m, op)
		}
		var err error
		if !op.Spec.Queued {
			if op, err = setFinalizer(ctx, r.live, m, op, true); err != nil {
				return ctrl.Result{}, err
			}
		}
		moves, err := r.stepUntilSave(ctx, table, op, faults)
		if err != nil {
			return ctrl.Result{}, err
		}
		step := moves[len(moves)-1]
		wakeAt := step.WakeAt
		if due, needed := saveDue(op, step, m.savedAt); needed && r.clock.Now().Before(due) {
			wakeAt = fsm.Earliest(wakeAt, due)
		} else if needed {
			if err := r.save(ctx, m, moves); apierrors.IsInvalid(err) && faults == nil {
				// The same notes would be refused for ever, in silence. Dropping them is as safe as a crash.
				faults = map[v1alpha1.Phase]error{step.from.Status.Phase: err}
				continue
			} else if err != nil {
				return ctrl.Result{}, err
			}
			op, faults = step.to, nil
		}
		if !step.Again {
			return m.requeue(r.clock.Now(), wakeAt, step.Err != nil), nil
		}
	}
	return ctrl.Result{RequeueAfter: firstBackoff}, nil
}

// move is one step: the operation as it was, and a copy with the status that should be saved.
type move struct {
	result
	from, to *v1alpha1.NodeOperation
}

// stepUntilSave takes one step, and another for each harmless row that it enters.
func (r *operationReconciler) stepUntilSave(ctx context.Context, table *phases.Table, op *v1alpha1.NodeOperation, faults map[v1alpha1.Phase]error) (moves []move, err error) {
	for {
		next, step, err := r.step(ctx, table, op, faults[op.Status.Phase])
		if moves = append(moves, move{result: step, from: op, to: next}); err != nil || !step.Harmless {
			return moves, err
		}
		op = next
	}
}

// step runs one handler, and returns a copy of the operation with the status that should be saved.
func (r *operationReconciler) step(ctx context.Context, table *phases.Table, op *v1alpha1.NodeOperation, fault error) (*v1alpha1.NodeOperation, result, error) {
	frozen, err := r.frozen(ctx)
	if err != nil {
		return nil, result{}, err
	}
	next := op.DeepCopy()
	subject := &phases.Operation{
		Name: op.Name, UID: op.UID, Annotations: op.Annotations, Spec: &next.Spec,
		Record: &next.Status.Record, Committed: op.Status.Committed, Cause: op.Status.Cause, Now: r.clock.Now(),
	}
	if request := op.Request(); request != nil {
		subject.Request = request.Name
	}
	before := loadState(op, &op.Status.PhaseStatus)
	before.Committed = op.Status.Committed
	wishes := controlsOf(op, frozen)
	wishes.Fault = fault

	stepCtx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	step := table.Step(stepCtx, r.clock, before, wishes, subject)
	if ctx.Err() != nil {
		// We are stopping, which is no news about the operation.
		return nil, result{}, ctx.Err()
	}
	if step.Err != nil {
		ctrl.LoggerFrom(ctx).Info("retrying", "phase", op.Status.Phase, "error", step.Err.Error())
	}
	storeOperation(next, step, wishes, r.clock.Now())
	return next, step, nil
}

func (r *operationReconciler) save(ctx context.Context, m *operationMemory, moves []move) error {
	next := moves[len(moves)-1].to
	err := r.live.Status().Update(ctx, next)
	m.note(next, err)
	if err != nil {
		return fmt.Errorf("save the status: %w", err)
	}
	m.savedAt = r.clock.Now()
	for _, move := range moves {
		r.announce(ctx, move.from, move.to, move.result)
	}
	return nil
}

// conclude lets a finished operation go. It never touches the target.
func (r *operationReconciler) conclude(ctx context.Context, m *operationMemory, op *v1alpha1.NodeOperation) (ctrl.Result, error) {
	r.release(op.Name)
	op, err := setFinalizer(ctx, r.live, m, op, false)
	if err != nil || op.DeletionTimestamp != nil {
		return ctrl.Result{}, err
	}
	// kubectl wait and kstatus distrust a status that is behind the spec.
	if op.Status.ObservedGeneration != op.Generation {
		op = op.DeepCopy()
		op.Status.ObservedGeneration = op.Generation
		setConditions(&op.Status.PhaseStatus, false, r.clock.Now())
		err := r.live.Status().Update(ctx, op)
		if m.note(op, err); err != nil {
			return ctrl.Result{}, fmt.Errorf("save the status: %w", err)
		}
	}
	// Leftovers page someone, and must not go quiet by themselves.
	if op.Request() != nil || len(op.Status.Leftovers) > 0 {
		return ctrl.Result{}, nil
	}
	return r.expire(ctx, op, op.Status.FinishedAt, op.Spec.TTLSecondsAfterFinished)
}

// How long after one save another may follow that only brings news for people.
const (
	reasonPace   = time.Second
	progressPace = 3 * time.Second
)

// saveDue says whether a step's status needs saving, and from when. Putting it
// off is as safe as a crash, and spares a write for every pod that goes.
func saveDue(op *v1alpha1.NodeOperation, step move, savedAt time.Time) (due time.Time, needed bool) {
	was, is := &op.Status, &step.to.Status
	switch {
	case is.Phase == v1alpha1.PhasePending && ((op.Spec.Queued && op.Request() != nil) || (is.Reason == v1alpha1.ReasonQueued && is.Message == "")):
		// The schema's default says this much, and a request speaks for its own queue.
		return time.Time{}, false
	case equality.Semantic.DeepEqual(was, is):
		return time.Time{}, false
	case step.Again, was.Phase != is.Phase, was.ObservedGeneration != is.ObservedGeneration, !was.PausedAt.Equal(is.PausedAt),
		isStuck(&was.PhaseStatus) != isStuck(&is.PhaseStatus):
		return time.Time{}, true
	case was.Reason != is.Reason:
		return savedAt.Add(reasonPace), true
	}
	return savedAt.Add(progressPace), true
}
