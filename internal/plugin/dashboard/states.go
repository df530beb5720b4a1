package dashboard

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
	"github.com/nodeops-dev/nodeops/internal/node/nodes"
	"github.com/nodeops-dev/nodeops/internal/plugin/overview"
	"github.com/nodeops-dev/nodeops/internal/plugin/shell"
	"github.com/nodeops-dev/nodeops/internal/plugin/view"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
	"github.com/nodeops-dev/nodeops/internal/rollout/gates"
)

// doneRetention is how long a node is shown as done after its operation, or that operation's request, has ended.
const doneRetention = time.Hour

// state is how a node, an operation or a request is drawn. It is a CSS class, and each has a symbol as well as a colour.
type state string

const (
	failed    state = "failed"
	stuck     state = "stuck"
	notReady  state = "notready"
	running   state = "running"
	waiting   state = "waiting"
	held      state = "held"
	cordoned  state = "cordoned"
	gated     state = "gated"
	queued    state = "queued"
	done      state = "done"
	ready     state = "ready"
	cancelled state = "cancelled"
)

// nodeStates are the states that a node can have, the most urgent first.
var nodeStates = []state{failed, stuck, notReady, running, waiting, held, cordoned, gated, queued, done, ready}

var stateLabels = map[state]string{
	failed: "Failed", stuck: "Stuck", notReady: "Not ready", running: "Running", waiting: "Waiting", held: "Held",
	cordoned: "Cordoned", gated: "At a gate", queued: "Queued", done: "Done", ready: "Ready", cancelled: "Cancelled",
}

// Label returns the state in words.
func (s state) Label() string { return stateLabels[s] }

// facts is what every page is made from.
type facts struct {
	*overview.Objects
	overview *overview.Overview
	session  shell.Session
	now      time.Time
	// report is set if the page is written to a file.
	report bool

	requests map[types.UID]*v1alpha1.NodeOperationRequest
	// operations has the operation that says most about each node.
	operations map[string]*v1alpha1.NodeOperation
	// recentFailures are the failed operations that status lists.
	recentFailures map[types.UID]bool
	closedGates    map[string]labels.Selector
}

func (d *Dashboard) newFacts(objects *overview.Objects) *facts {
	f := &facts{
		Objects: objects, session: d.Session, now: d.Now(), requests: map[types.UID]*v1alpha1.NodeOperationRequest{},
		operations: map[string]*v1alpha1.NodeOperation{}, recentFailures: map[types.UID]bool{}, closedGates: map[string]labels.Selector{},
	}
	f.overview = overview.Build(objects, overview.Options{ControllerTimeout: d.ControllerTimeout}, d.Session, f.now)
	for i := range objects.Requests {
		f.requests[objects.Requests[i].UID] = &objects.Requests[i]
	}
	for _, item := range f.overview.Operations {
		f.recentFailures[item.Subject().Operation.UID] = item.Phase == v1alpha1.PhaseFailed
	}
	for i := range objects.Operations {
		op := &objects.Operations[i]
		f.offer(string(op.Spec.Node), op)
		if replacement := op.Status.Replacement; replacement != nil {
			f.offer(string(replacement.Name), op)
		}
	}
	for i := range objects.Gates {
		gate := &objects.Gates[i]
		if selector, err := gate.Spec.NodeSelector.Compile(); err == nil && view.GateState(gate) == "closed" {
			f.closedGates[gate.Name] = selector
		}
	}
	return f
}

// offer makes an operation the one that is shown for a node, unless another is more urgent or newer.
func (f *facts) offer(node string, op *v1alpha1.NodeOperation) {
	rank := func(op *v1alpha1.NodeOperation) int {
		switch phase := op.Status.Phase; {
		case isRunning(op):
			return 3
		case f.recentFailures[op.UID]:
			return 2
		case phase.Queued():
			return 1
		}
		return 0
	}
	if shown := f.operations[node]; shown == nil || cmp.Or(rank(op)-rank(shown), op.CreationTimestamp.Compare(shown.CreationTimestamp.Time)) > 0 {
		f.operations[node] = op
	}
}

func isRunning(op *v1alpha1.NodeOperation) bool {
	return !op.Status.Phase.Queued() && !op.Status.Phase.Finished()
}

func (f *facts) requestOf(op *v1alpha1.NodeOperation) *v1alpha1.NodeOperationRequest {
	if owner := op.Request(); owner != nil {
		return f.requests[owner.UID]
	}
	return nil
}

func (f *facts) statusState(status *v1alpha1.PhaseStatus) state {
	switch phase := status.Phase; {
	case phase == v1alpha1.PhaseSucceeded:
		return done
	case phase == v1alpha1.PhaseCancelled:
		return cancelled
	case phase == v1alpha1.PhaseFailed, phase == v1alpha1.PhaseHalted:
		return failed
	case status.IsStuck(f.now):
		return stuck
	case gates.NameIn(status.Reason, status.Message) != "":
		return gated
	case status.PausedAt != nil, status.Reason == v1alpha1.ReasonPaused, status.Reason == v1alpha1.ReasonAwaitingApproval,
		status.Reason == v1alpha1.ReasonOutsideWindow, phase == v1alpha1.PhaseAwaitingApproval, phase == v1alpha1.PhaseSoaking:
		return waiting
	case phase.Queued():
		return queued
	}
	return running
}

func (f *facts) operationState(op *v1alpha1.NodeOperation) state {
	if fleet.Failing(op) {
		return failed
	}
	return f.statusState(&op.Status.PhaseStatus)
}

// nodeState returns a node's state, a few words about it, and the operation that explains it, if one does.
func (f *facts) nodeState(node *corev1.Node) (s state, detail string, op *v1alpha1.NodeOperation) {
	op = f.operations[node.Name]
	if op != nil && string(op.Spec.Node) == node.Name && op.Status.Target != nil && op.Status.Target.UID != "" && op.Status.Target.UID != node.UID &&
		(op.Status.Replacement == nil || op.Status.Replacement.UID != node.UID) {
		op = nil // It was for an earlier node with this name.
	}
	switch hold, isHeld := marks.HoldOf(node); {
	case op != nil && isRunning(op):
		return f.operationState(op), operationDetail(op), op
	case isHeld && node.Spec.Unschedulable && hold.Cause == marks.Failed:
		return failed, "Held after a failure", nil
	case isHeld && node.Spec.Unschedulable:
		return held, joinNonEmpty(", ", "Drained", view.Due(hold, f.now)), nil
	case op != nil && f.recentFailures[op.UID]:
		return failed, string(op.Spec.Type) + " failed", op
	case !nodes.Ready(node):
		return notReady, notReady.Label(), nil
	case node.Spec.Unschedulable:
		return cordoned, "Cordoned by hand", nil
	case op == nil:
	case op.Status.Phase.Queued():
		if gate := f.gateAwaited(op, node); gate != "" {
			return gated, "At gate " + gate, op
		}
		return queued, string(op.Spec.Type) + " queued", op
	case op.Status.Phase == v1alpha1.PhaseSucceeded && f.endedRecently(op):
		return done, string(op.Spec.Type) + " done", nil
	}
	return ready, ready.Label(), nil
}

func operationDetail(op *v1alpha1.NodeOperation) string {
	return joinNonEmpty(" ", string(cmp.Or(op.Status.Phase, v1alpha1.PhasePending)), view.PodProgress(op))
}

// gateAwaited returns the closed gate that a queued operation waits for. A request reports that for its operations.
func (f *facts) gateAwaited(op *v1alpha1.NodeOperation, node *corev1.Node) string {
	name := gates.NameIn(op.Status.Reason, op.Status.Message)
	if request := f.requestOf(op); name == "" && request != nil {
		name = gates.NameIn(request.Status.Reason, request.Status.Message)
	}
	if selector := f.closedGates[name]; selector != nil && selector.Matches(labels.Set(node.Labels)) {
		return name
	}
	return ""
}

func (f *facts) endedRecently(op *v1alpha1.NodeOperation) bool {
	end := op.Status.FinishedAt
	if request := f.requestOf(op); request != nil {
		end = request.Status.FinishedAt
	}
	return end == nil || f.now.Sub(end.Time) < doneRetention
}
