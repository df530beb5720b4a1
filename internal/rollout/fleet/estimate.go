package fleet

import (
	"slices"
	"time"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/rollout/window"
)

// estimateHorizon limits how far ahead an estimate looks, and so what it costs.
const estimateHorizon = 365 * 24 * time.Hour

// EstimateFinish returns when a request should end, or zero if that cannot be known. It assumes that each remaining
// operation takes as long as the average finished one, and that approvals come at once.
func EstimateFinish(request *v1alpha1.NodeOperationRequest, latest []*v1alpha1.NodeOperation, now time.Time) time.Time {
	typical := meanDuration(latest)
	windows, err := window.Parse(request.Spec.Windows)
	if typical == 0 || err != nil || !predictable(request) || slices.ContainsFunc(latest, NeedsIntervention) {
		return time.Time{}
	}
	f := newForecast(request, latest, typical, now)
	f.windows = windows
	for queued := request.Status.Queued; queued > 0; queued-- {
		f.soakIfDue(false)
		if f.start(); f.at.IsZero() || f.at.Sub(now) > estimateHorizon {
			return time.Time{}
		}
	}
	f.soakIfDue(true)
	f.awaitRunning(0)
	return f.at.Truncate(time.Second)
}

// NeedsIntervention reports whether an unfinished operation has a blocker that waiting does not clear.
func NeedsIntervention(op *v1alpha1.NodeOperation) bool {
	lasting := []v1alpha1.Reason{v1alpha1.ReasonBudgetUnsatisfiable, v1alpha1.ReasonMultipleBudgets, v1alpha1.ReasonUnmanagedPod}
	return !op.Status.Phase.Finished() && slices.ContainsFunc(op.Status.Blockers, func(blocker v1alpha1.Blocker) bool {
		// An operator that manages a budget may change it by itself.
		return blocker.BudgetOwner == "" && slices.Contains(lasting, blocker.Reason)
	})
}

// predictable reports whether the request is going on by itself, or will at a known time.
func predictable(request *v1alpha1.NodeOperationRequest) bool {
	status := &request.Status
	switch status.Reason {
	case v1alpha1.ReasonAwaitingStageApproval, v1alpha1.ReasonHealthCheckFailing, v1alpha1.ReasonHealthCheckUnknown:
		return false
	case v1alpha1.ReasonOutsideWindow, v1alpha1.ReasonSoaking, v1alpha1.ReasonInterval, v1alpha1.ReasonHealthCheckStabilizing,
		v1alpha1.ReasonOperationsRunning, v1alpha1.ReasonCreatingOperations, v1alpha1.ReasonPreparedAhead:
	default:
		// With nothing running, any other limit is waiting for something outside the request.
		if status.Running == 0 {
			return false
		}
	}
	return status.Stuck == 0 && (status.Queued == 0 || (!request.Spec.Paused && !request.PausedByPolicy()))
}

// meanDuration returns how long it took on average to update a target, or zero if none has been updated.
func meanDuration(latest []*v1alpha1.NodeOperation) time.Duration {
	var seconds, count float64
	for _, child := range latest {
		if start := startOf(child); Updated(child) && !start.IsZero() && child.Status.FinishedAt != nil {
			seconds, count = seconds+child.Status.FinishedAt.Sub(start).Seconds(), count+1
		}
	}
	if count == 0 {
		return 0
	}
	return max(time.Duration(seconds/count*float64(time.Second)), time.Second)
}

// forecast plays the rest of a request forward.
type forecast struct {
	typical, interval time.Duration
	slots             int
	windows           window.Set
	stages            Stages
	// soakEndsAt is set until the soak that has already started is accounted for.
	soakEndsAt time.Time

	at, lastStart, windowCloses time.Time
	// ends are the times at which the running operations end, earliest first.
	ends []time.Time
	// updated counts the targets that are updated once those have ended.
	updated int
}

func newForecast(request *v1alpha1.NodeOperationRequest, latest []*v1alpha1.NodeOperation, typical time.Duration, now time.Time) *forecast {
	rollout := request.Status.Rollout
	f := &forecast{
		typical: typical, interval: request.Spec.Interval.Value(), slots: parallelism(request, latest),
		stages: StagesOf(request.Spec.Stages, &request.Status.Summary), at: now, lastStart: LastStart(rollout, latest),
	}
	if rollout != nil && rollout.Soak != nil {
		f.soakEndsAt = rollout.Soak.EndsAt.Time
	}
	for _, child := range latest {
		if HasSlot(child) {
			f.ends = append(f.ends, startOf(child).Add(typical))
		}
	}
	slices.SortFunc(f.ends, time.Time.Compare)
	updated, _ := CountUpdated(rollout, latest)
	f.updated = int(updated) + len(f.ends)
	return f
}

// parallelism returns how many operations the request's own limits let run at once.
func parallelism(request *v1alpha1.NodeOperationRequest, latest []*v1alpha1.NodeOperation) int {
	if request.Spec.Database != nil {
		return 1
	}
	limits := Limits(request, latest, nil)
	slots := limits.Concurrency
	if limits.MaxUnavailable > 0 {
		slots = min(slots, limits.MaxUnavailable)
	}
	if request.Spec.ConcurrencyPerGroup != nil {
		inGroups := 0
		for group, limit := range limits.PerGroup {
			if !limits.OneGroupAtATime || group == limits.Group {
				inGroups += limit
			}
		}
		slots = min(slots, inGroups)
	}
	return max(slots, 1)
}

func (f *forecast) advanceTo(t time.Time) {
	if t.After(f.at) {
		f.at = t
	}
}

// awaitRunning moves on until at most the given number of operations run.
func (f *forecast) awaitRunning(atMost int) {
	for ; len(f.ends) > atMost; f.ends = f.ends[1:] {
		f.advanceTo(f.ends[0])
	}
}

func (f *forecast) soakIfDue(noneLeft bool) {
	end, due := f.stages.End(f.updated, noneLeft)
	if !due {
		return
	}
	if f.awaitRunning(0); f.soakEndsAt.IsZero() {
		f.soakEndsAt = f.at.Add(end.Soak)
	}
	f.advanceTo(f.soakEndsAt)
	f.stages.accepted, f.soakEndsAt = f.updated, time.Time{}
}

// start starts one more operation, as early as the limits allow. It sets f.at to zero if no window ever opens.
func (f *forecast) start() {
	f.awaitRunning(f.slots - 1)
	f.advanceTo(f.lastStart.Add(f.interval))
	if len(f.windows) > 0 && !f.at.Before(f.windowCloses) {
		state := f.windows.At(f.at)
		if f.windowCloses = state.Closes; !state.Open {
			f.at = state.Opens
		}
	}
	f.lastStart, f.ends, f.updated = f.at, append(f.ends, f.at.Add(f.typical)), f.updated+1
}
