package request

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/rollout/admission"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
	"github.com/nodeops-dev/nodeops/internal/text"
)

// HaltOnFailure halts the request if a health check has failed, or too many operations have.
func HaltOnFailure(_ context.Context, r *Request) (fsm.Outcome, error) {
	if r.HealthCheckFailure != nil || (fleet.ExceedsMaxFailures(r.Object, r.Children) && !r.retrying()) {
		return fsm.Fire(Halt, r.haltReport()), nil
	}
	return done, nil
}

// AwaitOperations ends a stage, or the request, when its operations have ended. Until then it says what the request is
// waiting for.
func AwaitOperations(_ context.Context, r *Request) (fsm.Outcome, error) {
	blocked, wakeAt := r.checkWindows()
	pace := fleet.PaceOf(r.current(), r.Children, nil, r.Now)
	end, stageEnds := r.stageEnd()
	wait, ended := cmp.Or(blocked, r.health.wait, pace.Wait, r.queueWait()), r.Queued+r.Running == 0
	waiting := r.report(v1alpha1.ReasonOperationsRunning, "%s", r.counts())
	switch {
	case r.Frozen:
		waiting = r.report(v1alpha1.ReasonFrozen, "%s; %s", r.FreezeMessage, r.counts())
	case r.retrying():
		waiting = r.report(v1alpha1.ReasonCreatingOperations, "retrying the targets that failed")
	case stageEnds && end.Soak > 0:
		return fsm.Fire(Soak, r.report(v1alpha1.ReasonSoaking, "stage %s soaks for %s; %s", r.Stage, end.Soak, r.counts())), nil
	case stageEnds && !r.health.wait.Blocks():
		return r.finishStage(end, fsm.Checkpoint()), nil
	case ended && !r.health.wait.Blocks():
		return r.finish(), nil
	case wait.Blocks() && r.Queued > 0:
		waiting = r.waitReport(wait)
	case r.health.wait.Blocks():
		waiting = r.waitReport(r.health.wait)
	}
	if pace.Wait.Blocks() {
		wakeAt = fsm.Earliest(wakeAt, pace.ChangesAt)
	}
	return r.waitUntil(waiting, wakeAt), nil
}

// finish ends a request whose operations have all ended.
func (r *Request) finish() fsm.Outcome {
	if r.NextWindow = nil; r.Failed > 0 {
		return fsm.Fire(fsm.Failed, r.report(v1alpha1.ReasonOperationsFailed, "%s", r.counts()))
	}
	r.Stage = r.stages().Label(len(r.Object.Spec.Stages) + 1)
	var wrongSize []string
	for _, child := range r.Children {
		if child.Status.Reason == v1alpha1.ReasonWrongPoolSize {
			wrongSize = append(wrongSize, child.Name)
		}
	}
	if slices.Sort(wrongSize); len(wrongSize) > 0 {
		return fsm.Fire(fsm.Done, r.report(v1alpha1.ReasonWrongPoolSize, "%s; a pool was left at the wrong size: see operation %s", r.counts(), text.JoinFirst(wrongSize, 3)))
	}
	return fsm.Fire(fsm.Done, r.report("", "%s", r.counts()))
}

// AwaitResume resumes a halted request once no health check halts it, and its failures are within maxFailures.
func AwaitResume(_ context.Context, r *Request) (fsm.Outcome, error) {
	if _, wakeAt := r.checkWindows(); r.HealthCheckFailure != nil || fleet.ExceedsMaxFailures(r.Object, r.Children) {
		return fsm.Wait(r.haltReport()).Until(fsm.Earliest(wakeAt, r.health.changesAt)), nil
	}
	return fsm.Fire(Resume, r.report("", "")), nil
}

func (r *Request) retrying() bool { return r.ObservedRetry < r.Object.Spec.Retry }

// current returns a shallow copy of the request that has this step's summary.
func (r *Request) current() *v1alpha1.NodeOperationRequest {
	request := *r.Object
	request.Status.Summary = *r.Summary
	return &request
}

func (r *Request) waitReport(wait admission.Wait) fsm.Report {
	return r.report(wait.Reason, "%s; %s", wait.Message, r.counts())
}

// waitUntil keeps the phase, and estimates the finish if the request is going on by itself.
func (r *Request) waitUntil(waiting fsm.Report, wakeAt time.Time) fsm.Outcome {
	request := r.current()
	request.Status.Reason = v1alpha1.Reason(waiting.Reason)
	if finish := fleet.EstimateFinish(request, r.Children, r.Now); !finish.IsZero() && !r.Frozen {
		r.EstimatedFinishAt = &metav1.Time{Time: finish}
	}
	return fsm.Wait(waiting).Until(fsm.Earliest(wakeAt, r.health.changesAt, r.continueAt))
}

// checkWindows records when the next window opens. It returns why the request
// may start nothing now, if that is so, and when time alone will next change its status.
func (r *Request) checkWindows() (blocked admission.Wait, wakeAt time.Time) {
	blocked, windows := fleet.StartBlocker(r.current(), r.Children, r.Now)
	if !windows.Opens.IsZero() {
		r.NextWindow = &metav1.Time{Time: windows.Opens}
	}
	return blocked, fsm.Earliest(windows.Changes(), windows.Opens, r.nextStuck())
}

var paceReasons = []v1alpha1.Reason{
	v1alpha1.ReasonStageLimit, v1alpha1.ReasonInterval, v1alpha1.ReasonHealthCheckStabilizing, v1alpha1.ReasonHealthCheckFailed,
}

// queueWait returns what the queued operations are waiting for, if the request itself does not block them.
func (r *Request) queueWait() admission.Wait {
	// Between one operation's end and the next one's start, the admitter's answer is out of date.
	current := r.Queue.Idle
	if r.Running > 0 || r.Queue.Reason == v1alpha1.ReasonPreparedAhead {
		// Its answer is also out of date if it names a window that has just opened.
		current = r.Queue.Reason != v1alpha1.ReasonOutsideWindow
	}
	// The request knows the state of its own stages, interval and health checks sooner than the admitter does.
	if r.Queue.Blocks() && current && !slices.Contains(paceReasons, r.Queue.Reason) {
		return r.Queue.Wait
	}
	var paused []string
	for _, child := range r.Children {
		if child.Spec.Paused && child.Status.Phase.Queued() {
			paused = append(paused, child.Name)
		}
	}
	if len(paused) < int(r.Queued) {
		return admission.Wait{}
	}
	slices.Sort(paused)
	return admission.Waitf(v1alpha1.ReasonPaused, "spec.paused is set on %s", text.JoinFirst(paused, 2))
}

func (r *Request) haltReport() fsm.Report {
	if failure := r.HealthCheckFailure; failure != nil {
		return r.report(v1alpha1.ReasonHealthCheckFailed, "health check %s failed at %s: %s; %s",
			failure.Name, formatTime(failure.At.Time), failure.Message, r.howToContinue())
	}
	failing := slices.DeleteFunc(slices.Clone(r.Children), func(child *v1alpha1.NodeOperation) bool { return !fleet.Failing(child) })
	first := slices.MinFunc(failing, func(a, b *v1alpha1.NodeOperation) int { return cmp.Compare(a.Name, b.Name) })
	return r.report(v1alpha1.ReasonMaxFailures, "%s failed, and maxFailures is %d: %s; %s",
		text.Count(len(failing), "operation", "operations"), r.Object.Spec.MaxFailures, describeFailure(first), r.howToContinue())
}

// howToContinue names the command for a halted request. For a policy's request a retry is wrong if the policy has since changed.
func (r *Request) howToContinue() string {
	if r.Object.Policy() != nil {
		return "for how to continue, run: kubectl nodeops explain " + r.Object.Name
	}
	return "to continue, fix the cause and run: kubectl nodeops retry " + r.Object.Name
}

// describeFailure names a failed operation and its cause. The cause stays the same during the rollback, and the message does not.
func describeFailure(op *v1alpha1.NodeOperation) string {
	reason, message := op.Status.Reason, op.Status.Message
	if cause := op.Status.Cause; cause != nil && cause.Reason != "" {
		reason, message = cause.Reason, cause.Message
	}
	return fmt.Sprintf("%s failed with %s (%s)", op.Name, reason, text.Line(message, v1alpha1.MaxTroubleLength))
}

// RetryFailed creates a new operation for each failed target after spec.retry is raised, unless the cluster is frozen. The
// retry counts as observed once the cache shows the new operations, and no earlier one is still rolling back.
func (h *Handlers) RetryFailed(ctx context.Context, r *Request) (fsm.Outcome, error) {
	wanted := r.Object.Spec.Retry
	if r.ObservedRetry >= wanted || r.Frozen {
		return done, nil
	}
	var targets []fleet.Target
	outstanding := false
	for _, child := range r.Children {
		if fleet.NeedsRetry(r.Object, child) {
			outstanding = true
			if child.Status.Phase.Finished() {
				target := fleet.TargetOf(child)
				target.Follows = child.UID
				targets = append(targets, target)
			}
		}
	}
	if !outstanding {
		r.ObservedRetry = wanted
	}
	return done, h.create(ctx, r, targets, wanted)
}

// AwaitRetry reopens a request that ran to its end with failures, to retry them or to skip them.
func (h *Handlers) AwaitRetry(ctx context.Context, r *Request) (fsm.Outcome, error) {
	object := r.Object
	if r.Failed > 0 && (r.ObservedRetry < object.Spec.Retry || r.skipsMore()) && !object.Spec.Cancel && object.DeletionTimestamp == nil {
		return fsm.Fire(Retry, fsm.Report{}), nil
	}
	return h.CancelLateOperations(ctx, r)
}

// skipsMore reports whether spec.skipFailed names a target that the summary counts as failed.
func (r *Request) skipsMore() bool {
	return len(r.Object.Spec.SkipFailed) > 0 && fleet.CountFailing(r.Children) < r.Failed
}

// nextStuck returns when the next operation will count as stuck. The request wakes then, even if that operation's
// reconcile hangs.
func (r *Request) nextStuck() (next time.Time) {
	for _, child := range r.Children {
		if at := child.Status.StuckAt; at != nil && at.After(r.Now) {
			next = fsm.Earliest(next, at.Time)
		}
	}
	return next
}

// counts describes the summary, as in "2 running, 5 queued". It leaves out zeros.
func (r *Request) counts() string {
	var parts []string
	for _, count := range []struct {
		n    int32
		word string
	}{{r.Running, "running"}, {r.Stuck, "stuck"}, {r.PreparedAhead, "prepared ahead"},
		{r.Queued - r.PreparedAhead, "queued"}, {r.Succeeded, "succeeded"}, {r.Failed, "failed"}, {r.Skipped, "skipped"}} {
		if count.n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count.n, count.word))
		}
	}
	return text.JoinFirst(parts, len(parts))
}
