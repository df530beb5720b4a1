package phases

import (
	"context"
	"slices"
	"time"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/phases/internal/member"
	"github.com/nodeops-dev/nodeops/phases/internal/operation"
)

// memberPlans are the tables of operations on a database's members. A spec gets the first that applies.
//
// Every plan's finish releases the hold of an earlier attempt that failed. A Drain also leaves the member out of its Services, under a hold.
// Once every member has the new image, an Upgrade also restores the StatefulSet's update strategy, and deletes the snapshots.
//
// member.Either(a, b) runs the step a, or b if scylla-operator makes the change. member.NoteOperator decides that in Validating.
func (h *handlers) memberPlans() []plan {
	m, preflight := h.member, h.validating.PreflightMember
	checkImage := member.Either(member.CheckImage, member.CheckOperatorUpgrade)
	return []plan{{
		name: "Member Drain", For: v1alpha1.Drain, onMember: true,
		validate: fsm.Sequence(preflight, m.Validate(member.PinTarget, member.CheckRackExists, member.CheckExists, member.CheckNotLeaving, member.CheckDrain)),
		phases:   slices.Concat(h.requeued(), h.handOver(member.CheckNotLeaving), h.quiesce(), h.settle()),
		finish:   inOrder(m.HoldDrained, m.ReleaseFailedHold),
	}, {
		name: "Member Join", For: v1alpha1.Join, onMember: true,
		validate: fsm.Sequence(preflight, m.Validate(member.PinTarget, member.CheckRackExists, member.NoteOperator, checkJoin())),
		phases:   slices.Concat(h.scaleUp(), h.settle()),
		finish:   m.ReleaseFailedHold,
	}, {
		name: "Layout migration", For: v1alpha1.Upgrade, onMember: true, applies: member.Migrates,
		validate:  fsm.Sequence(preflight, m.Validate(member.PinTarget, member.CheckLayout, m.NoteEarlierFailure, member.SkipIfMigrated)),
		shortcuts: edges{operation.UpToDate: v1alpha1.PhaseSucceeded, operation.Recovered: v1alpha1.PhaseRecreating, operation.Recheck: v1alpha1.PhaseSettling},
		phases:    slices.Concat(h.registerMembers(), h.requeued(), h.migrate(), h.settle()),
		finish:    inOrder(m.ReleaseFailedHold, m.ClearPassedChecks),
	}, {
		name: "Member Upgrade", For: v1alpha1.Upgrade, onMember: true,
		validate: fsm.Sequence(preflight, m.Validate(member.PinTarget, member.CheckRackExists, member.CheckExists, member.CheckNotLeaving,
			member.NoteOperator, checkImage, m.NoteEarlierFailure, member.Either(member.SkipIfUpToDate, member.SkipIfRingUpToDate))),
		shortcuts: edges{operation.UpToDate: v1alpha1.PhaseSucceeded, operation.Recovered: v1alpha1.PhaseAwaitingMember, operation.Recheck: v1alpha1.PhaseAwaitingMember},
		phases:    slices.Concat(h.requeued(), h.upgradeMember(checkImage), onlyIf(member.NotDelegated, h.restart()), h.followUpgrade(), h.settle()),
		finish:    inOrder(m.FinishUpgrade, m.ReleaseFailedHold, m.ClearPassedChecks, m.SettleSnapshots),
	}, {
		name: "Member Decommission", For: v1alpha1.Decommission, onMember: true,
		validate: fsm.Sequence(preflight, m.Validate(member.PinTarget, member.CheckRackExists, member.NoteOperator, checkDecommission())),
		phases:   slices.Concat(h.requeued(), h.handOver(), h.scaleDown(), h.settle()),
		finish:   m.ReleaseFailedHold,
	}, {
		name: "Member Cycle", For: v1alpha1.Cycle, onMember: true,
		validate: fsm.Sequence(preflight, m.Validate(member.PinTarget, member.CheckRackExists, member.CheckExists, member.CheckNotLeaving, member.CheckSameImage)),
		phases:   slices.Concat(h.requeued(), h.handOver(member.CheckNotLeaving, member.CheckSameImage), h.quiesce(), h.restart(), h.settle()),
		finish:   m.ReleaseFailedHold,
	}}
}

func checkJoin() member.Step { return member.Either(member.CheckJoin, member.CheckOperatorJoin) }

func checkDecommission() member.Step {
	return member.Either(member.CheckDecommission, member.CheckOperatorDecommission)
}

// onlyIf makes rows that are skipped unless the condition holds.
func onlyIf(condition func(context.Context, *Operation) bool, rows []row) []row {
	for i := range rows {
		rows[i].When = condition
	}
	return rows
}

// inOrder runs a table's last actions, until one returns an error.
func inOrder(actions ...func(context.Context, *Operation) error) func(context.Context, *Operation) error {
	return func(ctx context.Context, op *Operation) (err error) {
		for i := 0; i < len(actions) && err == nil; i++ {
			err = actions[i](ctx, op)
		}
		return err
	}
}

// handingOver returns the first row that disrupts a database.
func (h *handlers) handingOver(run operation.Handler, doc string) row {
	return row{
		Phase: "HandingOver", Run: run, Guards: []guard{h.mayDisrupt()}, On: requeueEdge(h.mayDisrupt()), Subtask: h.switchover(),
		Timeout: time.Hour, StuckAfter: 10 * time.Minute, Requeue: poll, Pausable: true, Doc: doc,
	}
}

// handOver prepares a database to do without the member. After Requeued, it first repeats the given checks of Validating.
func (h *handlers) handOver(checks ...member.Step) []row {
	return []row{h.handingOver(h.member.Steps(member.IfRequeued(checks...), member.WaitUntilRemovable),
		"Waits until the other members are healthy, and moves the primary away.")}
}

// quiesce takes a member out of service.
func (h *handlers) quiesce() []row {
	return []row{{
		Phase: "Quiescing", PointOfNoReturn: h.member.Steps(member.WaitUntilRemovable, member.CheckNotRemoved, member.PrepareQuiesce),
		Run:    h.member.Steps(member.CheckNotRemoved, member.Quiesce),
		Guards: []guard{h.databaseCanSpareMember()}, Subtask: h.switchover(), Undo: []undo{h.holdMember()},
		Timeout: 30 * time.Minute, Requeue: poll,
		Doc: "Takes the member out of its Services, and runs ScyllaDB's drain or makes MySQL read-only.",
	}}
}

// upgradeMember brings a member to where its pod can be replaced. Under scylla-operator, it does so for the whole ring.
func (h *handlers) upgradeMember(checkImage member.Step) []row {
	spare := h.databaseCanSpareMember()
	spare.When = member.NotDelegated
	return []row{
		h.handingOver(h.member.Steps(member.IfRequeued(member.CheckNotLeaving, checkImage), member.Either(member.WaitUntilRemovable, member.AwaitRingReady)),
			"Waits until the other members are healthy, and moves the primary away. Under scylla-operator, waits until all members are healthy, and the operator is idle."),
		{
			Phase: "Quiescing",
			PointOfNoReturn: h.member.Steps(member.Either(
				fsm.Sequence(member.WaitUntilRemovable, member.CheckNotRemoved, member.PrepareQuiesce),
				fsm.Sequence(member.CheckNotRemoved, member.AwaitRingReady, member.CheckOperatorUpgrade, member.PrepareRingUpgrade))),
			Run:    h.member.Steps(member.CheckNotRemoved, member.Either(member.Quiesce, member.Nothing)),
			Guards: []guard{spare}, Subtask: h.switchover(), Undo: []undo{h.holdMember(), h.recordPendingChecks(), h.restoreStatefulSet()},
			Timeout: 30 * time.Minute, Requeue: poll,
			Doc: "Takes the member out of its Services, and runs ScyllaDB's drain or makes MySQL read-only. Under scylla-operator, only checks the versions and the disruption budgets.",
		}, {
			Phase: "Snapshotting", Run: h.member.Steps(member.TakeSnapshot), Undo: []undo{reportSnapshot()},
			When:    func(_ context.Context, op *Operation) bool { return op.Member.Snapshot != "" },
			Timeout: 30 * time.Minute, Requeue: poll,
			Doc: "Takes a snapshot, if the database can. Under scylla-operator, takes one on every member. They are deleted once all members are upgraded.",
		}, {
			Phase: "Upgrading", Run: h.member.Steps(member.Either(member.SetImage, member.RequestImage)), Undo: []undo{h.restoreStatefulSet(), reportOperator()},
			Timeout: brief, Requeue: poll,
			Doc: "Sets the StatefulSet's image, and its update strategy to OnDelete. Under scylla-operator, checks the ring again, and sets the image in the operator's object.",
		}}
}

// followUpgrade is not pausable, because scylla-operator would go on regardless.
func (h *handlers) followUpgrade() []row {
	return []row{{
		Phase: "AwaitingOperator", Run: h.member.Steps(member.FollowUpgrade), When: member.Delegated,
		Timeout: 7 * 24 * time.Hour, StuckAfter: 30 * time.Minute, Requeue: poll,
		Doc: "Waits until scylla-operator has upgraded every member, and each is healthy. Times out if one member takes longer than the timeout of `AwaitingMember`.",
	}}
}

// restart cannot be undone. If it fails, Quiescing's HoldMember keeps operations off the other members.
func (h *handlers) restart() []row {
	return []row{{
		Phase: "Restarting", Run: h.member.Steps(member.CheckNotRemoved, member.ReplacePod), Guards: []guard{h.memberNotPrimary()}, Subtask: h.switchover(),
		Timeout: 30 * time.Minute, Requeue: poll,
		Doc: "Deletes the pod, and waits for its replacement.",
	}, {
		Phase: "AwaitingMember", Run: h.member.Steps(member.CheckNotRemoved, member.AwaitPod, member.JoinCluster, member.ReturnToServices),
		Timeout: member.MemberTimeout, StuckAfter: 15 * time.Minute, Requeue: poll, Pausable: true,
		Doc: "Waits until the member is healthy, and returns it to its Services.",
	}}
}

// scaleUp adds a member. The long timeouts are for copying its share of the data.
// No row here is undone. After a failure, a member that ScalingUp added stays, under a Failed hold.
func (h *handlers) scaleUp() []row {
	return []row{{
		Phase:           "ScalingUp",
		PointOfNoReturn: h.member.Steps(checkJoin(), member.AwaitScaleDown, member.AwaitPeers, member.Either(member.Nothing, member.AwaitOperatorIdle)),
		Run:             h.member.Steps(member.Either(member.GrowRack, fsm.Sequence(member.RequestSize, member.AwaitAdded))),
		When:            func(_ context.Context, op *Operation) bool { return op.Member.New }, Undo: []undo{h.holdMember(), reportOperator()},
		Timeout: time.Hour, StuckAfter: 10 * time.Minute, Requeue: poll,
		Doc: "Waits until the members are healthy, and scales the StatefulSet up by one, unless the member exists already. Under scylla-operator, asks the operator for that.",
	}, {
		Phase: "AwaitingMember", Run: h.member.Steps(member.CheckNotRemoved, member.AwaitPod, member.JoinCluster),
		Timeout: 24 * time.Hour, StuckAfter: time.Hour, Requeue: poll, Pausable: true,
		Doc: "Waits until the server has joined the ScyllaDB ring, or replicates from the primary. Restarts a server that is drained.",
	}, {
		Phase: "Registering", Run: h.member.Steps(member.ClearFailedDecommission, member.CheckNotRemoved, member.ReturnToServices),
		Timeout: 24 * time.Hour, StuckAfter: time.Hour, Requeue: poll, Pausable: true,
		Doc: "Waits until the member has caught up, and adds it to its Services.",
	}}
}

// scaleDown removes a member. Once the member has left the database, nothing can be undone.
func (h *handlers) scaleDown() []row {
	return []row{{
		Phase:           "Leaving",
		PointOfNoReturn: h.member.Steps(checkDecommission(), member.WaitUntilRemovable, member.Either(member.Nothing, member.AwaitOperatorIdle), member.PrepareLeave),
		Run:             h.member.Steps(member.Either(member.Leave, fsm.Sequence(member.RequestSize, member.AwaitLeft))),
		Guards:          []guard{h.databaseCanSpareMember()}, Begun: member.OperatorAsked,
		Subtask: h.switchover(), Undo: []undo{h.holdMember(), h.undoLeaving(), reportOperator()},
		Timeout: 48 * time.Hour, StuckAfter: 12 * time.Hour, Requeue: poll,
		Doc: "Removes the member from the database, and records that on its Service and its volume claims. Under scylla-operator, asks the operator for one member fewer, and waits until the member has left the ring.",
	}, {
		Phase: "ScalingDown", Run: h.member.Steps(member.Either(member.ShrinkRack, member.Nothing), member.AwaitScaleDown, member.RestoreRetention),
		Timeout: 30 * time.Minute, Requeue: poll,
		Doc: "Lowers the StatefulSet's replicas, and waits until the pod is gone.",
	}, {
		Phase: "Forgetting", Run: h.member.Steps(member.Either(member.Forget, member.AwaitCleanedUp)),
		Timeout: brief, Requeue: poll,
		Doc: "Removes the member from orchestrator, and deletes its volume claims if `deleteVolumes` is set. Under scylla-operator, waits until the operator has deleted them.",
	}}
}

// registerMembers has no undo: orchestrator, MySQL's topology manager, keeps the members that it has discovered.
func (h *handlers) registerMembers() []row {
	return []row{{
		Phase: "Registering", Run: h.member.Steps(member.RegisterAll),
		Timeout: brief, Requeue: poll, Pausable: true,
		Doc: "Tells orchestrator to discover every member.",
	}}
}

// migrate moves a database to a StatefulSet with another serviceName, which cannot be edited.
// Nothing after ScalingDown can be undone. A failure may leave no member that takes writes, until a new attempt finishes the job.
func (h *handlers) migrate() []row {
	return []row{
		h.handingOver(h.member.Steps(member.CheckNotRemoved, member.EnsurePrimary), "Waits until all members are healthy, and makes member 0 the primary."),
		{
			Phase: "ScalingDown", PointOfNoReturn: h.member.Steps(member.CheckNotRemoved, member.EnsurePrimary, member.SaveCopy),
			Run:     h.member.Steps(member.ShrinkToPrimary, member.AwaitScaleDown),
			Subtask: h.switchover(), Undo: []undo{h.holdMember(), h.recordPendingChecks(), h.deleteUnusedCopy()},
			Timeout: 30 * time.Minute, Requeue: poll,
			Doc: "Checks the primary again, saves a copy of the StatefulSet, and scales it to one.",
		}, {
			Phase: "Forgetting", Run: h.member.Steps(member.ForgetReplicas),
			Timeout: brief, Requeue: poll,
			Doc: "Removes the replicas' old names from orchestrator.",
		}, {
			Phase: "Recreating", Run: fsm.Sequence(h.member.RecreateRack, h.member.Steps(h.member.RestartUnderNewService)),
			Timeout: 30 * time.Minute, Requeue: poll,
			Doc: "Replaces the StatefulSet, deletes the old headless Service, and restarts member 0 under its new name.",
		}, {
			// Not pausable: until member 0 is unfenced, nothing takes writes.
			Phase: "AwaitingMember", Run: h.member.Steps(member.CheckNotRemoved, member.AwaitPod, member.UnfencePrimary, member.ReturnToServices, member.RestoreReplicas),
			Timeout: time.Hour, StuckAfter: 15 * time.Minute, Requeue: poll,
			Doc: "Makes member 0 take writes again, and restores the replicas and their replication.",
		}, {
			Phase: "Marking", Run: h.member.Steps(member.ForgetOldPrimaryHost, member.RestoreRetention, member.MarkLayout),
			Timeout: brief, Requeue: poll,
			Doc: "Sets the layout annotation, and deletes the copy of the StatefulSet.",
		}}
}

// The guards and the undo steps that only the rows above name.

func (h *handlers) databaseCanSpareMember() guard {
	return guard{
		Name: "DatabaseCanSpareMember", Check: h.member.CheckStillRemovable,
		Condition: "The member is not the primary and its peers are healthy, until it is out of its Services.",
		Remedy:    "Moves the primary, or waits for the peers.",
	}
}

func (h *handlers) memberNotPrimary() guard {
	return guard{
		Name: "MemberNotPrimary", Check: h.member.Steps(member.HandOverBeforeRestart),
		Condition: "The member has not become the primary again, until its pod is deleted.",
		Remedy:    "Moves the primary.",
	}
}

func (h *handlers) holdMember() undo {
	return operation.NewUndo("HoldMember",
		"Past the point of no return, puts a `Failed` hold on the member.", h.member.HoldFailed)
}

func (h *handlers) recordPendingChecks() undo {
	return operation.NewUndo("RecordPendingChecks",
		"Lists on the DatabaseCluster the checks that the member has not passed.", h.member.RecordPendingChecks)
}

func (h *handlers) restoreStatefulSet() undo {
	return operation.NewUndo("RestoreStatefulSet",
		"Restores the StatefulSet's image if no pod runs the new one, and its update strategy if that is safe.", h.member.RestoreStatefulSet)
}

func reportSnapshot() undo {
	return operation.NewUndo("ReportSnapshot",
		"Keeps the snapshot, and lists it as left over.", member.ReportSnapshot)
}

func reportOperator() undo {
	return operation.NewUndo("ReportOperator",
		"Lists scylla-operator's object as left over, if it asks for a change that has not ended. The change is not taken back.", member.ReportOperator)
}

func (h *handlers) undoLeaving() undo {
	return operation.NewUndo("UndoLeaving",
		"Keeps a member in the database if it is healthy and has not left. Any other is listed as left over.", h.member.UndoLeaving)
}

func (h *handlers) deleteUnusedCopy() undo {
	return operation.NewUndo("DeleteUnusedCopy",
		"Deletes the copy of the StatefulSet, unless the point of no return has passed.", h.member.DeleteUnusedCopy)
}
