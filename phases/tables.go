package phases

import (
	"slices"
	"time"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

const (
	// brief is the timeout of a phase that only calls the API.
	brief = 5 * time.Minute
	// watched is the requeue interval of a phase that watches wake.
	watched = 30 * time.Second
	// poll is the requeue interval of a phase that no watch wakes.
	poll = 2 * time.Second
)

// nodePlans are the tables of operations on nodes. A spec gets the first that applies.
//
// A row spells out its phase's name. From the rows, make generate writes the
// constant that other code uses, the CRDs' validation and the phase reference.
func (h *handlers) nodePlans() []plan {
	return []plan{{
		name: "Drain", For: v1alpha1.Drain,
		validate: h.validate(h.pinTarget),
		phases:   slices.Concat(h.evacuate(), h.keepingEmpty(h.awaitDatabases()), h.keepingEmpty(h.settle())),
		finish:   h.holdDrained,
		undo:     []undoStep{h.undoSurges, h.restoreLabels, h.restoreTarget},
	}, {
		name: "Join", For: v1alpha1.Join,
		validate: h.validate(h.pinTargetIfPresent, h.checkProvider),
		phases:   slices.Concat(h.provision(), h.admit(), h.settle()),
		finish:   h.unshieldReplacement,
		undo:     []undoStep{h.revertMachines},
	}, {
		name: "Upgrade", For: v1alpha1.Upgrade,
		validate:  h.skipIfUpToDate(h.validate(h.pinTarget, h.checkNotLeaving, h.checkUpgrade)),
		shortcuts: edges{upToDate: v1alpha1.PhaseSucceeded, recovered: v1alpha1.PhaseAwaitingReady},
		phases:    slices.Concat(h.evacuate(), h.upgrade(), h.admit(), h.awaitDatabases(), h.settle()),
		undo:      []undoStep{h.undoSurges, h.restoreLabels, h.restoreTarget},
	}, {
		name: "Decommission", For: v1alpha1.Decommission,
		validate: h.validate(h.pinTarget, h.checkRemovable, h.checkProvider),
		phases:   slices.Concat(h.evacuate(), h.remove(), h.awaitDatabases(), h.settle()),
		undo:     []undoStep{h.undoSurges, h.restoreLabels, h.restoreTarget, h.revertMachines},
	}, {
		name: "Cycle", For: v1alpha1.Cycle, applies: surges,
		validate: h.validate(h.pinTarget, h.checkNotLeaving, h.checkRemovable, h.checkProvider),
		phases:   slices.Concat(h.provision(), h.admit(), h.settleReplacement(), h.evacuate(), h.remove(), h.awaitDatabases(), h.settle()),
		finish:   h.unshieldReplacement,
		undo:     []undoStep{h.undoSurges, h.restoreLabels, h.restoreTarget, h.revertMachines},
	}, {
		name: "Cycle without surge", For: v1alpha1.Cycle,
		validate: h.validate(h.pinTarget, h.checkNotLeaving, h.checkRemovable, h.checkProvider),
		phases:   slices.Concat(h.evacuate(), h.remove(), h.provision(), h.admit(), h.awaitDatabases(), h.settle()),
		finish:   h.unshieldReplacement,
		undo:     []undoStep{h.undoSurges, h.restoreLabels, h.restoreTarget, h.revertMachines},
	}}
}

// evacuate takes a node out of service, and empties it.
func (h *handlers) evacuate() []row {
	return []row{{
		Phase: "Cordoning", Run: h.evacuating(h.cordon),
		Timeout: brief, Requeue: watched, Pausable: true,
		Doc: "Cordons the node, and excludes it from load balancers.",
	},
		h.hookRow("PreDrainHooks", v1alpha1.BeforeDrain),
		{
			Phase: "WaitingPods", Run: h.evacuating(h.awaitChosenPods), When: h.hasChosenPods,
			Timeout: 3 * time.Hour, Requeue: watched, Pausable: true,
			Doc: "Waits for the pods that a Wait rule or do-not-disrupt protects, if there are any.",
		},
		h.clearDatabases(),
		{
			Phase: "RemovingLabels", Run: h.evacuating(h.removeLabels), When: removesLabels,
			Timeout: brief, Requeue: watched, Pausable: true,
			Doc: "Takes `removeLabels` off the pods, if that is set.",
		}, {
			Phase: "Draining", Run: h.evacuating(h.drain),
			Timeout: time.Hour, StuckAfter: 10 * time.Minute, Requeue: watched, Pausable: true,
			Doc: "Evicts the pods in order, those under a Surge rule once they are replaced, and waits until they are gone.",
		}, {
			Phase: "Forcing", Run: h.evacuating(h.force), When: wasForced,
			Timeout: 20 * time.Minute, Requeue: watched, Pausable: true,
			Doc: "Deletes the pods that are left, if Draining timed out under `onTimeout: Force`.",
		}, {
			Phase: "DetachingVolumes", Run: h.evacuating(h.whileEmpty(h.awaitDetach)), When: h.hasAttachments,
			Timeout: 15 * time.Minute, Requeue: watched, Pausable: true,
			Doc: "Waits for the volumes of the pods that left to detach, if any are attached.",
		}, {
			Phase: "AwaitingLoadBalancer", Run: h.evacuating(h.whileEmpty(awaitLoadBalancer)), When: loadBalancerLingers,
			Timeout: 150 * time.Minute, Requeue: watched, Pausable: true,
			Doc: "Waits out what the drain has left of `loadBalancerDelay`, if anything.",
		}}
}

func (h *handlers) upgrade() []row {
	return []row{{
		Phase: "Upgrading", PointOfNoReturn: h.drained(h.readyToUpgrade), Run: h.runUpgrade,
		Timeout: time.Hour, Requeue: watched,
		Doc: "Runs the Job on the node, once, and waits for the version or the boot ID to prove it.",
	}}
}

// remove destroys an empty node: the machine first, or its kubelet could register again.
func (h *handlers) remove() []row {
	hooks := h.hookRow("PreTerminateHooks", v1alpha1.BeforeTerminate)
	hooks.Run = h.drained(hooks.Run)
	return []row{
		hooks,
		{
			Phase: "Terminating", PointOfNoReturn: h.drained(h.readyToTerminate), Run: h.terminate,
			Timeout: time.Hour, StuckAfter: 15 * time.Minute, Requeue: poll,
			Doc: "Has the provider terminate the machine, and waits until it is gone.",
		}, {
			Phase: "DeletingNode", Run: h.deleteNode,
			Timeout: brief, Requeue: watched,
			Doc: "Deletes the Node object.",
		}}
}

func (h *handlers) provision() []row {
	return []row{{
		Phase: "Provisioning", Run: h.launch, When: launches,
		Timeout: 20 * time.Minute, Requeue: poll,
		Doc: "Has the provider make one machine, unless the node is named.",
	}}
}

// admit brings a node into service: the replacement if there is one, and otherwise the target.
func (h *handlers) admit() []row {
	return []row{{
		Phase: "AwaitingReady", Run: h.awaitReady,
		Timeout: 20 * time.Minute, Requeue: watched, Pausable: true,
		Doc: "Waits for the node to register and be Ready.",
	},
		h.hookRow("Verifying", v1alpha1.BeforeService),
		{
			Phase: "Uncordoning", Run: h.uncordon, Uninterruptible: always,
			Timeout: brief, Requeue: watched,
			Doc: "Lifts our own marks, the hold and the joining taint.",
		}}
}

func (h *handlers) settleReplacement() []row {
	return []row{h.hookRow("SettlingReplacement", v1alpha1.AfterService)}
}

func (h *handlers) settle() []row {
	return []row{{
		Phase: "Settling", Run: h.settleDown, When: unsettled,
		Timeout: time.Hour, StuckAfter: 10 * time.Minute, Requeue: poll, Pausable: true,
		Doc: "Keeps the slot until AfterService hooks and `awaitWorkloads` are content, if there are any.",
	}}
}

func (h *handlers) hookRow(phase v1alpha1.Phase, at v1alpha1.HookPoint) row {
	return row{
		Phase: phase, Run: h.hooks(at), When: hasHooks(at),
		Timeout: time.Hour, StuckAfter: 10 * time.Minute, Requeue: poll, Pausable: true,
		Doc: "Runs the " + string(at) + " hooks, if there are any.",
	}
}

func always(*Operation) bool { return true }
