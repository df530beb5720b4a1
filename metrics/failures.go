package metrics

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

// These limit the number of series, however many operations fail.
const (
	failureLifetime    = 15 * time.Minute
	maxFailuresPerType = 10
)

var recentFailure = gauge("nodeops_recent_failure_timestamp_seconds",
	"When an operation failed, with where and why. Only the latest 10 of each type, and only for 15 minutes.",
	"type", "target", "phase", "reason")

// incident is what an alert says of an operation in trouble.
type incident struct {
	kind   v1alpha1.OperationType
	target string
	phase  v1alpha1.Phase
	reason v1alpha1.Reason
}

// incidentOf describes an operation by the phase that went wrong, which says more than Failed or RollingBack.
func incidentOf(op *v1alpha1.NodeOperation) incident {
	i := incident{kind: op.Spec.Type, target: op.Spec.TargetName(), phase: op.Status.Phase, reason: op.Status.Reason}
	if cause := op.Status.Cause; cause != nil {
		i.phase, i.reason = cause.Phase, cause.Reason
	}
	return i
}

func (i incident) labels() []string {
	return []string{string(i.kind), i.target, string(i.phase), string(i.reason)}
}

// recentFailures collects the operations that failed recently. A standby or a restarted controller finds them in the
// cache. They are also kept in memory, because an operation with a short time to live can be deleted before the next
// scrape.
type recentFailures struct {
	mu     sync.Mutex
	latest map[incident]lastFailure
}

// lastFailure is when an incident last happened, and which hook caused it, if any.
type lastFailure struct {
	at   time.Time
	hook hookSeries
}

func (f *recentFailures) remember(op *v1alpha1.NodeOperation, now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.add(op, now)
	f.trim(now)
}

// collect sends the recent failures, and returns their hooks.
func (f *recentFailures) collect(out chan<- prometheus.Metric, ops []*v1alpha1.NodeOperation, now time.Time) (hooks []hookSeries) {
	f.mu.Lock()
	for _, op := range ops {
		f.add(op, now)
	}
	f.trim(now)
	latest := maps.Clone(f.latest)
	f.mu.Unlock()
	for failure, last := range latest {
		emit(out, recentFailure, float64(last.at.Unix()), failure.labels()...)
		hooks = append(hooks, last.hook)
	}
	return hooks
}

func (f *recentFailures) add(op *v1alpha1.NodeOperation, now time.Time) {
	at := op.Status.FinishedAt
	if op.Status.Phase != v1alpha1.PhaseFailed || at == nil || now.Sub(at.Time) >= failureLifetime {
		return
	}
	if f.latest == nil {
		f.latest = map[incident]lastFailure{}
	}
	if failure := incidentOf(op); at.After(f.latest[failure].at) {
		f.latest[failure] = lastFailure{at.Time, hookOf(op)}
	}
}

// trim drops the oldest failures. It breaks ties by name, so that every scrape and every replica keeps the same ones.
func (f *recentFailures) trim(now time.Time) {
	newestFirst := slices.SortedFunc(maps.Keys(f.latest), func(a, b incident) int {
		return cmp.Or(f.latest[b].at.Compare(f.latest[a].at), slices.Compare(a.labels(), b.labels()))
	})
	kept := map[v1alpha1.OperationType]int{}
	for _, failure := range newestFirst {
		kept[failure.kind]++
		if kept[failure.kind] > maxFailuresPerType || now.Sub(f.latest[failure].at) >= failureLifetime {
			delete(f.latest, failure)
		}
	}
}
