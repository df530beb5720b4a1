package simulation

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/test/internal/simulation/apimodel"
	"github.com/nodeops-dev/nodeops/test/internal/simulation/world"
)

// Promise is the number of one of the promises in docs/architecture.md.
type Promise int

const (
	resumesSafely Promise = iota + 1
	explainsWaits
	hasDeadline
	undoesExactly
	actsOnPinnedTargets
	finishedStaysFinished
	limitsAreKept
	fastAndQuiet
	checksBeforeActing
	verifiesSuccess
	remembersFailures
)

// groundTruth is what the checks know and the controller does not.
type groundTruth struct {
	// policyRequests counts how often a request of each name has been created.
	policyRequests map[string]int
	// faultFreeSince is when the last fault has stopped having effects. It is zero in the fault period.
	faultFreeSince time.Time
	// windowChangedAt is when a request last reported that its window had opened or closed.
	windowChangedAt time.Time
	// clockSetBack sums the clocks' jumps into the past. A real process times its waits with a monotonic clock. A
	// simulated one has none, so its waits are longer by this much.
	clockSetBack time.Duration
	changedAt    time.Time
	outages      map[world.Service]time.Time
	// lastWritten is the kind of the last change.
	lastWritten apimodel.Kind

	// allOperations has the last version of every operation, deleted or not, in order of creation.
	allOperations []*v1alpha1.NodeOperation
	// savedAt is when each operation last changed.
	savedAt map[types.UID]time.Time
	// endedAt is when each operation ended, by the world's clock.
	endedAt map[types.UID]time.Time
	// badPeriods are the times in which a check did not pass.
	badPeriods []badPeriod
	// progress counts the phases that operations and requests have entered.
	progress int
	// writesWithoutProgress counts the controller's writes since a phase ended or anyone else changed anything.
	writesWithoutProgress int
	// maxConcurrency is the highest concurrency that each request has had.
	maxConcurrency map[types.UID]int

	// firstNodes is the size of the cluster at the start.
	firstNodes, policyStarts, policyRolls int

	nodes map[types.UID]*nodeFacts
	// nodesPerName counts the Node objects that have had each name.
	nodesPerName map[string]int
	// boundTo maps a pod to the Node object that it was bound to.
	boundTo map[types.UID]types.UID
	jobRuns map[string]int
	// endedByLateWrite names the operations that a late write has finished, without the leader's knowledge.
	endedByLateWrite map[string]bool
	// mustNotRun marks the restored copies of anything that had started, and of a request's operations.
	mustNotRun map[types.UID]bool
	// originals maps each restored copy to what was in the backup.
	originals map[types.UID]client.Object
	// agentWasReady is set for the operations whose node had a working agent until they changed it.
	agentWasReady map[types.UID]bool
	// creators maps each Job to the operation that created it.
	creators map[types.UID]types.UID
}

func newGroundTruth() groundTruth {
	return groundTruth{
		policyRequests: map[string]int{}, mustNotRun: map[types.UID]bool{}, originals: map[types.UID]client.Object{},
		agentWasReady: map[types.UID]bool{}, creators: map[types.UID]types.UID{}, endedAt: map[types.UID]time.Time{},
		outages: map[world.Service]time.Time{}, savedAt: map[types.UID]time.Time{}, maxConcurrency: map[types.UID]int{},
		nodes: map[types.UID]*nodeFacts{}, boundTo: map[types.UID]types.UID{}, jobRuns: map[string]int{}, nodesPerName: map[string]int{}, endedByLateWrite: map[string]bool{},
	}
}

// violate records a broken promise. Only the first counts, and the trace ends there.
func (r *run) violate(promise Promise, format string, args ...any) {
	if r.Broken == nil {
		r.Broken = &Violation{Promise: promise, How: fmt.Sprintf(format, args...)}
		r.tracef("BROKEN %v", r.Broken)
		r.trace = nil
	}
}

// check records a violation of the promise, unless err is nil.
func (r *run) check(promise Promise, err error) {
	if err != nil {
		r.violate(promise, "%v", err)
	}
}

func (r *run) faultFree() bool {
	return !r.faultFreeSince.IsZero() && time.Now().After(r.faultFreeSince)
}

// observe checks each change as it is stored.
func (r *run) observe(c apimodel.Change) {
	r.describe(c)
	if r.lastWritten = apimodel.KindOf(c.Object()); !r.followsWindow(c) {
		r.changedAt = time.Now()
		r.checkNoWriteLoop(c)
	}
	switch c.Object().(type) {
	case *v1alpha1.NodeOperation:
		r.checkOperation(oldAndNew[*v1alpha1.NodeOperation](c))
	case *v1alpha1.NodeOperationRequest:
		r.checkRequest(oldAndNew[*v1alpha1.NodeOperationRequest](c))
		r.checkRolloutStatus(oldAndNew[*v1alpha1.NodeOperationRequest](c))
	case *corev1.Node:
		r.checkNode(oldAndNew[*corev1.Node](c))
	case *corev1.Pod:
		r.checkPod(oldAndNew[*corev1.Pod](c))
	case *batchv1.Job:
		r.checkJob(oldAndNew[*batchv1.Job](c))
	case *appsv1.StatefulSet:
		r.checkRack(oldAndNew[*appsv1.StatefulSet](c))
	}
	switch c.Object().(type) {
	case *v1alpha1.NodeOperation, *v1alpha1.NodeOperationRequest, *v1alpha1.NodeOperationPolicy, *v1alpha1.NodeOperationGate, *v1alpha1.DatabaseCluster, *corev1.ConfigMap:
		// Only the garbage collector cares for these.
		if c.Old == nil || c.New == nil {
			r.scheduleWorldStep()
		}
	default:
		r.scheduleWorldStep()
	}
}

// followsWindow reports whether only a waiting request's explanation has changed, or the gate's count of waiting
// operations just after it. That repeats for as long as the request's windows open and close.
func (r *run) followsWindow(c apimodel.Change) bool {
	if was, is := oldAndNew[*v1alpha1.NodeOperationGate](c); was != nil && is != nil {
		return was.Status.Waiting != is.Status.Waiting && time.Since(r.windowChangedAt) <= time.Second
	}
	was, is := oldAndNew[*v1alpha1.NodeOperationRequest](c)
	if was == nil || is == nil {
		return false
	}
	if (was.Status.Reason == v1alpha1.ReasonOutsideWindow) != (is.Status.Reason == v1alpha1.ReasonOutsideWindow) {
		r.windowChangedAt = time.Now()
	}
	return len(is.Spec.Windows) > 0 && was.Generation == is.Generation && was.Status.Phase == is.Status.Phase
}

func oldAndNew[T any](c apimodel.Change) (was, is T) {
	was, _ = c.Old.(T)
	is, _ = c.New.(T)
	return was, is
}

// callingOperation returns the saved version of the operation whose reconcile makes the current call, or nil.
func (r *run) callingOperation() *v1alpha1.NodeOperation {
	if r.currentCall == nil || !r.currentCall.task.reconcilesOperation() {
		return nil
	}
	t := r.currentCall.task
	// If the operation was deleted and created again, a call that is not late acts for the new one.
	if op := r.operation(t.Name); underWay(op) && !r.currentCall.inFlight {
		return op
	}
	for _, op := range r.allOperations {
		if t.operation != nil && op.UID == t.operation.UID {
			return op
		}
	}
	return nil
}

// callIsLate reports whether the current call was sent long ago, so that its sender's knowledge may be out of
// date.
func (r *run) callIsLate() bool { return r.currentCall != nil && r.currentCall.inFlight }
