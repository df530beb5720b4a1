package fleet

import (
	"cmp"
	"math"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/rollout/admission"
	"github.com/nodeops-dev/nodeops/internal/text"
)

// Pace is what a request's stages and interval allow now.
type Pace struct {
	// Running is how many of its operations run, or are about to. Starts is how many more may start.
	Running, Starts int
	// Wait is set if Starts is zero.
	Wait admission.Wait
	// ChangesAt is when time alone may change the answer, or zero.
	ChangesAt time.Time
}

// paced reports whether a request has stages, health checks or an interval.
func paced(request *v1alpha1.NodeOperationRequest) bool {
	return len(request.Spec.Stages) > 0 || len(request.Spec.HealthChecks) > 0 || request.Spec.Interval != ""
}

// PaceOf applies a request's stages and interval. grants are the admitter's, and may be nil.
//
// A stale cache can only make the answer stricter. An operation keeps its grant until the cache shows its end, so
// it counts either as running or as finished. An old status has fewer accepted targets, and so an earlier stage.
func PaceOf(request *v1alpha1.NodeOperationRequest, latest []*v1alpha1.NodeOperation, grants map[types.UID]*admission.Operation, now time.Time) Pace {
	running, starting := countRunning(request, latest, grants)
	pace := Pace{Running: running, Starts: max(stageRoom(request, latest)-running, 0)}
	if pace.Starts == 0 {
		stages := StagesOf(request.Spec.Stages, &request.Status.Summary)
		limit, _ := stages.Limit()
		pace.Wait = admission.Waitf(v1alpha1.ReasonStageLimit, "stage %s allows %s in total, and no more start until it ends", stages, text.Count(limit, "target", "targets"))
		return pace
	}
	interval := request.Spec.Interval.Value()
	if interval == 0 {
		return pace
	}
	pace.Starts = 1
	last := LastStart(request.Status.Rollout, latest)
	// Times in status are rounded down to the second, so the real start may be up to a second later.
	switch next := last.Add(time.Second + interval); {
	case starting:
		pace.Starts, pace.ChangesAt = 0, now.Add(max(interval, time.Second))
		pace.Wait = admission.Waitf(v1alpha1.ReasonInterval, "interval is %s, and an operation has just started", request.Spec.Interval)
	case now.Before(next):
		pace.Starts, pace.ChangesAt = 0, next
		pace.Wait = admission.Waitf(v1alpha1.ReasonInterval, "interval is %s, so the next operation may start at %s", request.Spec.Interval, next.UTC().Format(time.RFC3339))
	default:
		// One may start now, and no event marks the time for the one after it.
		pace.ChangesAt = now.Add(max(interval, time.Second))
	}
	return pace
}

// stageRoom returns how many more targets may be updated before the current stage ends.
func stageRoom(request *v1alpha1.NodeOperationRequest, latest []*v1alpha1.NodeOperation) int {
	limit, limited := StagesOf(request.Spec.Stages, &request.Status.Summary).Limit()
	if !limited {
		return math.MaxInt32
	}
	updated, _ := CountUpdated(request.Status.Rollout, latest)
	return limit - int(updated)
}

// countRunning counts the operations that have a slot, or a grant of one. starting is set if one of them has no start time yet.
func countRunning(request *v1alpha1.NodeOperationRequest, latest []*v1alpha1.NodeOperation, grants map[types.UID]*admission.Operation) (running int, starting bool) {
	started := map[types.UID]bool{}
	for _, child := range latest {
		if HasSlot(child) {
			started[child.UID] = true
			running++
		}
	}
	for uid, grant := range grants {
		if grant.Request == request.Name && !grant.Ahead && !started[uid] {
			running, starting = running+1, true
		}
	}
	return running, starting
}

// LastStart returns when one of the operations last left the queue, or the saved time if that is later.
// An operation that found its target up to date does not count.
func LastStart(saved *v1alpha1.RolloutStatus, operations []*v1alpha1.NodeOperation) (last time.Time) {
	if saved != nil && saved.LastStartedAt != nil {
		last = saved.LastStartedAt.Time
	}
	for _, op := range operations {
		if at := startOf(op); at.After(last) && op.Status.Reason != v1alpha1.ReasonUpToDate {
			last = at
		}
	}
	return last
}

// startOf returns when an operation last got a slot, or zero.
func startOf(op *v1alpha1.NodeOperation) time.Time {
	if op.Status.PreparedAhead {
		return time.Time{}
	}
	history := op.Status.History
	for i := len(history) - 1; i > 0; i-- {
		if history[i-1].Phase == v1alpha1.PhaseRequeued {
			return history[i].StartedAt.Time
		}
	}
	if op.Status.StartedAt == nil {
		return time.Time{}
	}
	return op.Status.StartedAt.Time
}

// Pacer applies requests' stages, intervals and health checks to admission. The zero value is ready to use.
//
// It learns from the request's reconciler whether the health checks pass, and keeps that only in memory. A saved
// result could be hours old after a restart, and a cached one could hide a failure.
type Pacer struct {
	// healthy maps the name of a request to the specVersion whose health checks pass.
	healthy sync.Map
}

type specVersion struct {
	uid        types.UID
	generation int64
}

// MarkHealthy records that the health checks in this version of the request pass. It reports whether that is new.
func (p *Pacer) MarkHealthy(request *v1alpha1.NodeOperationRequest) bool {
	version := specVersion{request.UID, request.Generation}
	was, _ := p.healthy.Swap(request.Name, version)
	return was != version
}

// Forget stops a request with health checks from starting operations, until the next call to MarkHealthy.
func (p *Pacer) Forget(request string) { p.healthy.Delete(request) }

// Apply tightens a request's limits to what its pace allows, and adds those of prepareAhead.
// It returns when time alone may change that, or zero.
func (p *Pacer) Apply(limits *admission.Request, request *v1alpha1.NodeOperationRequest, latest []*v1alpha1.NodeOperation,
	grants map[types.UID]*admission.Operation, now time.Time,
) time.Time {
	allowAhead(limits, request, latest, grants)
	if !paced(request) {
		return time.Time{}
	}
	if version, _ := p.healthy.Load(request.Name); len(request.Spec.HealthChecks) > 0 && version != (specVersion{request.UID, request.Generation}) {
		limits.Blocker = cmp.Or(limits.Blocker, admission.Waitf(v1alpha1.ReasonHealthCheckStabilizing, "waiting for the health checks to pass"))
	}
	pace := PaceOf(request, latest, grants, now)
	limits.Blocker, limits.Concurrency = cmp.Or(limits.Blocker, pace.Wait), pace.Running+min(pace.Starts, limits.Concurrency-pace.Running)
	return pace.ChangesAt
}
