package phases

import (
	"context"
	"slices"
	"time"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/phases/internal/draining"
	"github.com/nodeops-dev/nodeops/phases/internal/hooks"
	"github.com/nodeops-dev/nodeops/phases/internal/machines"
	"github.com/nodeops-dev/nodeops/phases/internal/operation"
	"github.com/nodeops-dev/nodeops/phases/internal/queueing"
	"github.com/nodeops-dev/nodeops/phases/internal/readiness"
	"github.com/nodeops-dev/nodeops/phases/internal/upgrading"
)

// The words that the tables use:
//   - Our marks are what nodeops puts on a node and lifts again: the cordon, and the exclusion from load balancers, autoscalers and health checks.
//   - A hold is an annotation that keeps a node or a member out of service after its operation has ended.
//   - A member is one pod of a database, and a rack is one of the database's StatefulSets.
//   - A gate is a NodeOperationGate. While it is closed, operations on its nodes do not start or begin to disrupt workloads.
//   - The joining taint keeps pods off a new node until the node has been verified.
//   - A node is fit for service once its startup taints are gone, its critical daemons are Ready, and the pods that must move fit somewhere.
//
// A row is skipped if its When is false. Its Guards must pass before each call of Run, until Begun reports true.
// PointOfNoReturn is the last check before a Run that cannot be undone. A Patient row has no deadline.
//
// A rollback runs the Undo of the row that failed and of every row before it, last first.
// A row with no Undo changes nothing, or a comment says what becomes of its change.

const (
	// brief is the timeout of a phase that only calls the API.
	brief = 5 * time.Minute
	// watched is the requeue interval of a phase that is woken by watch events.
	watched = 30 * time.Second
	// poll is the requeue interval of a phase that has to poll.
	poll = operation.Poll
)

// nodePlans are the tables of operations on nodes. A spec gets the first that applies.
//
// A row spells out its phase's name. From the rows, make generate writes the
// constant that other code uses, the CRDs' validation and the phase reference.
//
// A plan's finish leaves a Drain's node cordoned under a hold, lets autoscalers remove
// a new node, or clears an upgraded node's list of pending checks.
func (h *handlers) nodePlans() []plan {
	validateMachine := fsm.Sequence(h.validating.ValidateNode, operation.AsGuardCheck(h.machines.CheckProvider), h.member.CheckPrimariesCanMove)
	lostMachine := reportLostMachine(h.machines.ReportNodelessTarget)
	return []plan{{
		name: "Drain", For: v1alpha1.Drain,
		validate: fsm.Sequence(h.validating.ValidateNode, h.member.CheckPrimariesCanMove),
		phases: slices.Concat(h.requeued(), h.cordon(h.mayDisrupt()), h.drain(),
			h.awaitDatabases(h.keepEmpty()...), h.settle(h.keepEmpty()...)),
		finish: h.draining.HoldDrained,
	}, {
		name: "Join", For: v1alpha1.Join,
		validate: validateMachine,
		phases:   slices.Concat(h.provision(), h.verify(h.noUpgradeRunning()), h.uncordon(h.noUpgradeRunning()), h.settle()),
		finish:   h.machines.AllowReplacementScaleDown,
	}, {
		name: "Upgrade", For: v1alpha1.Upgrade,
		validate:  fsm.Sequence(h.validating.ValidateNode, h.upgrading.SkipIfUpToDate, operation.AsGuardCheck(h.machines.CheckExpiry), h.member.CheckPrimariesCanMove),
		shortcuts: edges{operation.UpToDate: v1alpha1.PhaseSucceeded, operation.Recovered: v1alpha1.PhaseAwaitingReady},
		phases: slices.Concat(h.prepare(), h.requeued(), h.cordon(h.mayDisrupt()), h.drain(),
			h.upgrade(), h.verify(), h.uncordon(), h.awaitDatabases(), h.settle()),
		finish: h.upgrading.ClearPassedChecks,
	}, {
		name: "Decommission", For: v1alpha1.Decommission,
		validate: validateMachine,
		phases: slices.Concat(h.requeued(lostMachine), h.cordon(h.mayDisrupt(), lostMachine), h.drain(),
			h.remove(), h.awaitDatabases(), h.settle()),
	}, {
		name: "Cycle", For: v1alpha1.Cycle, applies: operation.SurgesMachine,
		validate: validateMachine,
		phases: slices.Concat(h.provisionReplacement(h.allowScaleDown(), h.syncProtection(), lostMachine),
			h.uncordon(h.mayDisrupt()), []row{h.hookRow("SettlingReplacement", v1alpha1.AfterService)},
			h.cordonOnceReplaced(), h.drain(h.replacementFit()), h.remove(h.replacementFit()), h.awaitDatabases(), h.settle()),
		finish: h.machines.AllowReplacementScaleDown,
	}, {
		name: "Cycle without surge", For: v1alpha1.Cycle,
		validate: validateMachine,
		phases: slices.Concat(h.requeued(lostMachine), h.cordon(h.mayDisrupt(), lostMachine), h.drain(),
			h.remove(), h.provision(), h.verify(), h.uncordon(), h.awaitDatabases(), h.settle()),
		finish: h.machines.AllowReplacementScaleDown,
	}}
}

// prepare runs while the node is in service, so it touches no workload. What it has downloaded stays on the node.
func (h *handlers) prepare() []row {
	return []row{{
		Phase: "Preparing", Run: h.upgrading.Prepare, When: h.upgrading.HasPrepareStage,
		Guards: []guard{h.noUpgradeRunning()}, Begun: upgrading.PrepareJobCreated, Undo: []undo{h.withdrawPrepareJob()},
		Timeout: 30 * time.Minute, StuckAfter: 15 * time.Minute, Requeue: watched, Pausable: true,
		Doc: "If the template is annotated `nodeops.dev/prepare`: runs it once with `NODEOPS_STAGE=prepare`, while the node is still in service.",
	}}
}

// requeued comes just before the first disruption. An operation enters it only if the guard MayDisrupt sends it back.
// It has no undo for the node, because another operation may have locked the node by now. The janitor controller lifts any mark that outlives its operation.
func (h *handlers) requeued(undos ...undo) []row {
	return []row{{
		Phase: "Requeued", Run: h.queueing.AwaitReadmission, Patient: true, Pausable: true,
		When: func(_ context.Context, op *Operation) bool { return op.Yields > 0 }, Undo: undos,
		Doc: "Gives up its locks, and waits for a new turn. Entered if the operation was prepared ahead, or if, before the first disruption, a window or a gate closes, or a health check halts the request. A replacement node stays cordoned.",
	}}
}

// requeueEdge is the edge of a row that has the guard MayDisrupt. It is nil for any other row.
func requeueEdge(guards ...guard) edges {
	if !slices.ContainsFunc(guards, func(g guard) bool { return g.Name == "MayDisrupt" }) {
		return nil
	}
	return edges{queueing.Requeue: v1alpha1.PhaseRequeued}
}

func (h *handlers) cordon(first guard, more ...undo) []row {
	return []row{{
		Phase: "Cordoning", Run: h.draining.OnNode(h.draining.Cordon),
		Guards: []guard{first, h.machineOutlastsWork(), h.machineProtected()}, On: requeueEdge(first),
		Undo:    append([]undo{h.returnOrHoldNode(), h.syncProtection()}, more...),
		Timeout: brief, Requeue: watched, Pausable: true,
		Doc: "Cordons the node, excludes it from load balancers, and keeps other controllers from removing it.",
	}}
}

// cordonOnceReplaced cordons the old node once the replacement is fit for service. It has AwaitingReady's timeout,
// because a daemon that does not tolerate the joining taint starts only after Uncordoning.
func (h *handlers) cordonOnceReplaced() []row {
	rows := h.cordon(h.replacementFit())
	rows[0].Timeout = 20 * time.Minute
	return rows
}

// drain empties a cordoned node. The given guards come first in every row.
func (h *handlers) drain(first ...guard) []row {
	d := h.draining
	cordoned := slices.Concat(first, []guard{h.nodeCordoned()})
	mayEvict, keepEmpty := slices.Concat(first, h.mayEvict()), slices.Concat(first, h.keepEmpty())
	return []row{h.hookRow("PreDrainHooks", v1alpha1.BeforeDrain, cordoned...), {
		Phase: "WaitingPods", Run: d.OnNode(d.AwaitProtectedPods), When: d.HasProtectedPods,
		Guards: cordoned, On: edges{draining.Force: v1alpha1.PhaseHandingOver},
		Timeout: 3 * time.Hour, Requeue: watched, Pausable: true,
		Doc: "Waits for the pods that a Wait rule or do-not-disrupt protects, if there are any.",
	}, {
		Phase: "HandingOver", Run: d.OnNode(h.member.HandOverNode),
		When: func(ctx context.Context, op *Operation) bool {
			return h.cluster.HasDatabases(ctx, op) && h.member.HasMembers(ctx, op)
		},
		Guards: cordoned, Subtask: h.switchover(),
		Timeout: time.Hour, StuckAfter: 10 * time.Minute, Requeue: poll, Pausable: true,
		Doc: "If database members run on the node: waits until their peers are healthy, and moves any primary elsewhere.",
	}, {
		Phase: "RemovingLabels", Run: d.OnNode(d.RemoveLabels), When: draining.RemovesLabels,
		Guards: mayEvict, Subtask: h.switchover(), Undo: []undo{h.restoreLabels()},
		Timeout: brief, Requeue: watched, Pausable: true,
		Doc: "Takes `removeLabels` off the pods, if that is set.",
	}, {
		Phase: "Draining", Run: d.OnNode(d.Drain),
		Guards: mayEvict, Subtask: h.switchover(), Undo: []undo{h.undoSurges()},
		On:      edges{fsm.Done: v1alpha1.PhaseDetachingVolumes, draining.Force: v1alpha1.PhaseForcing},
		Timeout: time.Hour, StuckAfter: 10 * time.Minute, Requeue: watched, Pausable: true,
		Doc: "Evicts the pods in order, and waits until they are gone. A pod under a Surge rule is evicted once its replacement is Ready.",
	}, {
		// Deleted pods do not come back.
		Phase: "Forcing", Run: d.OnNode(d.EvictRemaining),
		Guards: mayEvict, Subtask: h.switchover(),
		Timeout: 20 * time.Minute, Requeue: watched, Pausable: true,
		Doc: "Deletes the pods that are left, whatever their budgets allow, after Draining has timed out under `onTimeout: Force`.",
	}, {
		Phase: "DetachingVolumes", Run: d.OnNode(d.AwaitDetach), When: d.HasAttachments,
		Guards: keepEmpty, Subtask: h.switchover(), On: edges{draining.Force: v1alpha1.PhaseAwaitingLoadBalancer},
		Timeout: 15 * time.Minute, Requeue: watched, Pausable: true,
		Doc: "Waits for the volumes of the pods that left to detach, if any are attached.",
	}, {
		Phase: "AwaitingLoadBalancer", Run: d.OnNode(draining.AwaitLoadBalancer), When: draining.InLoadBalancerDelay,
		Guards: keepEmpty, Subtask: h.switchover(),
		Timeout: 150 * time.Minute, Requeue: watched, Pausable: true,
		Doc: "Waits for the rest of `loadBalancerDelay`, if it has not passed yet.",
	}}
}

// upgrade creates its Job suspended, and cannot be undone once the Job runs. From then on, the guards are not checked.
func (h *handlers) upgrade() []row {
	lastHooks := h.hookRow("PreUpgradeHooks", v1alpha1.BeforeUpgrade, append(h.keepEmpty(), h.drainedConditionSet())...)
	lastHooks.Subtask = h.switchover()
	return []row{lastHooks, {
		Phase: "Upgrading", PointOfNoReturn: fsm.Sequence(h.upgrading.CreateUpgradeJob, h.readiness.RecordReadinessAtCommit), Run: h.upgrading.RunUpgrade,
		Guards:  append(h.keepEmpty(), h.loadBalancerDelayOver(), h.noUpgradeRunning(), h.machineOutlastsWork(), h.machineProtected(), h.drainedConditionSet()),
		Begun:   h.upgrading.UpgradeStarted,
		Subtask: h.switchover(), Undo: []undo{h.withdrawUpgradeJob()},
		Timeout: time.Hour, Requeue: watched,
		Doc: "Runs the Job on the node, once, and waits until the node reports the new version or has rebooted.",
	}}
}

// remove destroys an empty node: the machine first, or its kubelet could register again. Neither step can be undone.
func (h *handlers) remove(first ...guard) []row {
	lastHooks := h.hookRow("PreTerminateHooks", v1alpha1.BeforeTerminate, slices.Concat(first, h.keepEmpty(), []guard{h.drainedConditionSet()})...)
	lastHooks.Subtask = h.switchover()
	guardsOnly := fsm.Sequence[*Operation]() // There is nothing else to check before the commit.
	return []row{lastHooks, {
		Phase: "Terminating", PointOfNoReturn: guardsOnly, Run: h.machines.Terminate,
		Guards: slices.Concat(first, h.keepEmpty(), []guard{h.loadBalancerDelayOver(), h.nodeExpendable(), h.machineHasNoOtherNode(), h.drainedConditionSet()}),
		Begun:  h.machines.MachineStopped, Subtask: h.switchover(),
		Undo:    []undo{reportLostMachine(h.machines.ReportUnterminatedTarget), revertMachines(h.machines.RevertTermination)},
		Timeout: time.Hour, StuckAfter: 15 * time.Minute, Requeue: poll,
		Doc: "Asks the provider to terminate the machine, and waits until it is gone.",
	}, {
		Phase: "DeletingNode", Run: h.machines.DeleteNode,
		Timeout: brief, Requeue: watched,
		Doc: "Deletes the Node object.",
	}}
}

func (h *handlers) provision(more ...undo) []row {
	return []row{{
		Phase: "Provisioning", Run: fsm.Sequence(h.queueing.RecordWindowAtLaunch, h.machines.Launch), When: machines.Launches,
		Undo:    append(more, revertMachines(h.machines.RevertLaunch)),
		Timeout: 20 * time.Minute, Requeue: poll,
		Doc: "Asks the provider to launch one machine, unless the spec names the node. With surge, stops autoscalers and health checks from removing the old node.",
	}}
}

// provisionReplacement are the rows of a Cycle with surge that come before its first disruption.
// If the provider cannot launch ahead, the Cycle waits in Requeued first, and then comes back to Provisioning.
func (h *handlers) provisionReplacement(undos ...undo) []row {
	launch, wait := h.provision(undos...), h.requeued()
	launch[0].On = edges{queueing.Requeue: v1alpha1.PhaseRequeued}
	wait[0].On = edges{queueing.Launch: v1alpha1.PhaseProvisioning}
	wait[0].Run = fsm.Sequence(wait[0].Run, queueing.LaunchIfNeeded)
	wait[0].When = func(_ context.Context, op *Operation) bool { return op.Yields > 0 && len(op.Locks) == 0 }
	return slices.Concat(launch, h.verify(), wait)
}

// verify and uncordon bring a node into service: the replacement if there is one, and otherwise the target.
// If a replacement fails here, Provisioning's RevertMachines terminates it.
func (h *handlers) verify(guards ...guard) []row {
	return []row{{
		Phase: "AwaitingReady", Run: fsm.Sequence(h.machines.AwaitNewNode, h.queueing.CordonIfAhead, h.readiness.AwaitReady), Guards: guards,
		Timeout: 20 * time.Minute, Requeue: watched, Pausable: true,
		Doc: "Waits for the node to register and be Ready, and stops autoscalers from removing a replacement. Also waits until the node is fit for service, unless a BeforeService hook comes first.",
	}, h.hookRow("Verifying", v1alpha1.BeforeService, guards...)}
}

// uncordon is undone by Cordoning's ReturnOrHoldNode for an upgraded node. A new node that has entered service is kept.
func (h *handlers) uncordon(first ...guard) []row {
	return []row{{
		Phase: "Uncordoning", Run: h.machines.ThenReleaseProtection(h.readiness.Uncordon),
		Guards: append(first, h.nodeFit()), On: requeueEdge(first...), Uninterruptible: readiness.UncordonUnderWay,
		Timeout: 20 * time.Minute, Requeue: watched, Pausable: true,
		Doc: "Returns the node to service: removes the operation's cordon and load balancer exclusion, any hold, and the joining taint.",
	}}
}

// awaitDatabases has no undo: a member that is back in service stays in service.
func (h *handlers) awaitDatabases(guards ...guard) []row {
	return []row{{
		Phase: "AwaitingMember", Run: h.member.AwaitMoved, When: func(_ context.Context, op *Operation) bool { return len(op.Moved) > 0 },
		Guards: guards, Subtask: h.switchoverFor(guards),
		Timeout: time.Hour, StuckAfter: 15 * time.Minute, Requeue: poll, Pausable: true,
		Doc: "If database members were on the node: returns them to service, and restarts any that needs it. Keeps the databases' locks until then.",
	}}
}

func (h *handlers) settle(guards ...guard) []row {
	return []row{{
		Phase: "Settling", Run: fsm.Sequence(h.draining.AwaitWorkloads, h.hooks.Run(v1alpha1.AfterService)),
		When: func(_ context.Context, op *Operation) bool {
			return len(op.DisplacedWorkloads())+len(op.HooksDue(v1alpha1.AfterService)) > 0
		},
		Guards: guards, Subtask: h.switchoverFor(guards), Undo: []undo{h.withdrawHookJobs()},
		Timeout: time.Hour, StuckAfter: 10 * time.Minute, Requeue: poll, Pausable: true,
		Doc: "Waits for AfterService hooks and displaced workloads, if there are any. The next node does not start until then.",
	}}
}

// hookRow runs the hooks of one point. A rollback stops their Jobs, but does not undo what a hook has done.
func (h *handlers) hookRow(phase v1alpha1.Phase, at v1alpha1.HookPoint, guards ...guard) row {
	return row{
		Phase: phase, Run: h.hooks.Run(at), When: hooks.HasHooks(at),
		Guards: guards, Undo: []undo{h.withdrawHookJobs()},
		Timeout: time.Hour, StuckAfter: 10 * time.Minute, Requeue: poll, Pausable: true,
		Doc: "Runs the " + string(at) + " hooks, if there are any.",
	}
}
