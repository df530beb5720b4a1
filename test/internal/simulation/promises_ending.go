package simulation

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/machine"
	"github.com/nodeops-dev/nodeops/internal/database/members"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
	"github.com/nodeops-dev/nodeops/internal/node/nodes"
	"github.com/nodeops-dev/nodeops/test/internal/promises"
	"github.com/nodeops-dev/nodeops/test/internal/simulation/apimodel"
	"github.com/nodeops-dev/nodeops/test/internal/simulation/world"
)

// checkWaitsNeedAPerson checks that whatever still waits in an idle cluster is waiting for a person.
func (r *run) checkWaitsNeedAPerson() {
	r.checkNoIdleMachines()
	for _, op := range r.operations() {
		if !op.Status.Phase.Finished() && op.Request() == nil && !r.isRestoredChild(op) && !r.needsPerson(op.Status.Reason) {
			r.violate(resumesSafely, "%s never starts: %s: %s", op.Name, op.Status.Reason, op.Status.Message)
		}
	}
	for _, request := range r.requests() {
		status := request.Status
		explained := r.needsPerson(status.Reason) || r.namesRestoredChild(status.Message) || request.Annotations[v1alpha1.PausedByPolicyAnnotation] != ""
		if !status.Phase.Finished() && !explained {
			r.violate(resumesSafely, "request %s stays %s: %s: %s", request.Name, status.Phase, status.Reason, status.Message)
		}
	}
}

// isRestoredChild reports whether the operation was restored without its request, and says so.
func (r *run) isRestoredChild(op *v1alpha1.NodeOperation) bool {
	return r.mustNotRun[op.UID] && op.Status.Reason == v1alpha1.ReasonRequestMissing
}

// namesRestoredChild reports whether a request's message says that a restored operation has a child's name.
func (r *run) namesRestoredChild(message string) bool {
	return slices.ContainsFunc(r.operations(), func(op *v1alpha1.NodeOperation) bool {
		return r.mustNotRun[op.UID] && strings.Contains(message, "create operation "+op.Name+":")
	})
}

func (r *run) needsPerson(reason v1alpha1.Reason) bool {
	all := slices.Collect(apimodel.All[*corev1.Node](r.server))
	held := func(node *corev1.Node) bool { _, held := marks.HoldOf(node); return held }
	down := func(node *corev1.Node) bool { return held(node) || !nodes.Serving(node) }
	dbc := r.database()
	databaseUnhealthy := dbc != nil && (len(members.FailedHolds(dbc)) > 0 || slices.ContainsFunc(members.Statuses(dbc), func(line v1alpha1.MemberStatus) bool { return !line.Ready }))
	switch reason {
	case v1alpha1.ReasonMaxFailures:
		return slices.ContainsFunc(r.allOperations, func(op *v1alpha1.NodeOperation) bool { return op.Status.Phase == v1alpha1.PhaseFailed })
	case v1alpha1.ReasonHealthCheckFailed:
		return slices.ContainsFunc(r.badPeriods, func(b badPeriod) bool { return b.query == healthQuery })
	case v1alpha1.ReasonPredecessorMissing, v1alpha1.ReasonPredecessorFailed, v1alpha1.ReasonAwaitingPredecessor, v1alpha1.ReasonOutsideWindow:
		return true
	case v1alpha1.ReasonTargetHeld:
		return databaseUnhealthy || slices.ContainsFunc(all, held)
	case v1alpha1.ReasonMaxUnavailable, v1alpha1.ReasonClusterMaxUnavailable, v1alpha1.ReasonControlPlaneDegraded:
		return slices.ContainsFunc(all, down)
	case v1alpha1.ReasonSwitchoverUnverified:
		return dbc != nil && len(members.FailedHolds(dbc)) > 0
	case v1alpha1.ReasonNoPrimary, v1alpha1.ReasonReplicationStopped:
		return databaseUnhealthy
	}
	return databaseUnhealthy && strings.HasPrefix(string(reason), "Member")
}

func (r *run) checkAllFinished() {
	for _, op := range r.operations() {
		if !op.Status.Phase.Finished() || len(op.Finalizers) > 0 {
			r.violate(resumesSafely, "%s never ends: it is %s, with the finalizers %v", op.Name, op.Status.Phase, op.Finalizers)
		}
	}
	for _, request := range r.requests() {
		if !request.Status.Phase.Finished() || len(request.Finalizers) > 0 {
			r.violate(resumesSafely, "request %s never ends: it is %s, with the finalizers %v", request.Name, request.Status.Phase, request.Finalizers)
		}
	}
}

// leftoverReported reports whether some operation has listed a leftover of one of the kinds.
func (r *run) leftoverReported(kinds ...string) bool {
	return slices.ContainsFunc(r.allOperations, func(op *v1alpha1.NodeOperation) bool {
		return slices.ContainsFunc(op.Status.Leftovers, func(left v1alpha1.Leftover) bool { return slices.Contains(kinds, left.Kind) })
	})
}

// checkNothingIsLeft checks that only holds and reported leftovers remain once everything has finished.
func (r *run) checkNothingIsLeft() {
	for node := range apimodel.All[*corev1.Node](r.server) {
		r.checkNodeIsClean(node)
	}
	for pod := range apimodel.All[*corev1.Pod](r.server) {
		if pod.Namespace == world.AppNamespace && pod.DeletionTimestamp == nil && !r.leftoverReported("Pod", "Node", "Namespace") {
			r.check(undoesExactly, promises.PodIsRestored(pod))
		}
	}
	for _, m := range r.world.Machines {
		if m.Key != "" && m.State == machine.Running {
			r.checkNotLeaked(m)
		}
	}
	if dbc := r.database(); dbc != nil && r.world.Database.Primary() == "" && len(members.FailedHolds(dbc)) == 0 && !r.leftoverReported("DatabaseCluster") {
		r.violate(undoesExactly, "the database is left with no primary, and nobody is told")
	}
}

func (r *run) checkNodeIsClean(node *corev1.Node) {
	if r.leftoverReported("Node") {
		return
	}
	r.check(undoesExactly, promises.NodeIsReleased(node))
	hold, held := marks.HoldOf(node)
	for _, op := range r.allOperations {
		if op.UID == hold.UID && op.Status.Phase != v1alpha1.PhaseSucceeded && !op.Status.Committed && !followsFailure(op) {
			r.violate(undoesExactly, "node %s is held by %s, which was rolled back", node.Name, op.Name)
		}
	}
	for _, signal := range marks.LifecycleConditions {
		if marks.HasOwnCondition(node, signal) && (signal != corev1.NodeDrained || !held || !node.Spec.Unschedulable) {
			r.violate(undoesExactly, "node %s keeps the condition %s", node.Name, signal)
		}
	}
}

// followsFailure reports whether the operation is an Upgrade that took over an earlier failure, and so may leave a hold with no commit.
func followsFailure(op *v1alpha1.NodeOperation) bool {
	return op.Status.Upgrade != nil && op.Status.Upgrade.EarlierFailure != nil
}

func (r *run) checkNotLeaked(m *world.Machine) {
	op := r.allOperations[slices.IndexFunc(r.allOperations, func(op *v1alpha1.NodeOperation) bool { return string(op.UID) == m.Key })]
	if op.Status.Phase == v1alpha1.PhaseSucceeded && op.Status.Replacement.ProviderID == m.ID {
		return
	}
	if !slices.ContainsFunc(op.Status.Leftovers, func(left v1alpha1.Leftover) bool { return left.Kind == "Machine" }) {
		r.violate(resumesSafely, "machine %s of %s is leaked", m.ID, op.Name)
	}
}

// checkDeletingChangesNothing deletes every operation and request, all of which have finished.
func (r *run) checkDeletingChangesNothing() {
	before := slices.Collect(apimodel.All[*corev1.Node](r.server))
	for _, request := range r.requests() {
		r.remove(request)
	}
	for _, op := range r.operations() {
		r.remove(op)
	}
	r.runUntil(time.Now().Add(10 * time.Second))
	if !slices.Equal(before, slices.Collect(apimodel.All[*corev1.Node](r.server))) {
		r.violate(finishedStaysFinished, "deleting finished operations changed a node")
	}
}
