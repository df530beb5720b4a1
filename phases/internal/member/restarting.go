package member

import (
	"context"
	"errors"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/database/members"
	"github.com/nodeops-dev/nodeops/internal/node/drain"
	"github.com/nodeops-dev/nodeops/phases/internal/operation"
)

// WaitUntilRemovable waits until the database can do without the member. It moves the primary away if it must.
func WaitUntilRemovable(ctx context.Context, s *Subject) (fsm.Outcome, error) {
	m := s.member
	if outcome, err := s.handOverFrom(ctx, m); err != nil || !outcome.Fires(fsm.Done) {
		return outcome, err
	}
	problem := m.State.Problem
	if !m.Exists() || problem == nil || (!m.State.Answers && s.mayBeDown()) {
		return operation.Done()
	}
	// It may be starting, or streaming its first data. And one that we cannot reach may be serving, even as a primary.
	if !m.State.Answers || problem.Reason == v1alpha1.ReasonMemberNotReady {
		return fsm.Outcome{}, m.Problem()
	}
	return operation.Done()
}

// mayBeDown reports whether the operation may go on with a member that does not answer.
func (s *Subject) mayBeDown() bool {
	switch {
	case !unreachable(s.member):
		return false
	case s.op.Spec.Type == v1alpha1.Decommission:
		return s.decommissionSpec().RemoveDead || s.op.Member.Adopted
	}
	// A restart is how to repair a member that fails its own readiness probe.
	return s.op.Member.Adopted || (s.op.Spec.Type == v1alpha1.Cycle && s.member.Pod != nil && !drain.Ready(s.member.Pod))
}

func unreachable(m *members.Member) bool {
	return m.State.Problem != nil && m.State.Problem.Reason == v1alpha1.ReasonMemberUnreachable
}

// CheckStillRemovable is Done if the database can do without the member. It covers the time between
// the point of no return and the action, which is long if the controller was down.
func (h *Handlers) CheckStillRemovable(ctx context.Context, op *operation.Operation) (fsm.Outcome, error) {
	if fsm.Committing(ctx) {
		return operation.Done() // WaitUntilRemovable is about to make the same check.
	}
	return h.Steps(func(ctx context.Context, s *Subject) (fsm.Outcome, error) {
		if m := s.member; !m.Exists() || m.Pod == nil || m.Quiesced() || op.Member.Down {
			return operation.Done()
		}
		return s.handOverFrom(ctx, s.member)
	})(ctx, op)
}

// PrepareQuiesce checks the versions and the disruption budgets. It notes the pod, whether it is down, and the name of its snapshot.
func PrepareQuiesce(ctx context.Context, s *Subject) (fsm.Outcome, error) {
	op, m := s.op, s.member
	if op.Spec.Upgrade != nil {
		if err := s.checkVersions(ctx); err != nil {
			return fsm.Outcome{}, err
		}
	}
	if err := m.CheckBudgets(ctx); err != nil {
		return fsm.Outcome{}, err
	}
	if op.Member.Down = !m.State.Answers; m.Pod != nil {
		op.Member.PodUID = m.Pod.UID
	}
	if _, can := s.cluster.DB.(database.Snapshotter); can && op.Spec.Upgrade != nil && !op.Member.Down {
		op.Member.Snapshot = members.SnapshotTag(op.UID)
	}
	return operation.Done()
}

// Quiesce takes the member out of its Services, and has the driver make it safe to stop. It skips a member that is down.
func Quiesce(ctx context.Context, s *Subject) (fsm.Outcome, error) {
	m := s.member
	if s.op.Member.Down {
		return operation.Done()
	}
	if problem := m.PodProblem(); problem != nil {
		return fsm.Outcome{}, problem
	}
	if err := m.BeginMaintenance(ctx); err != nil {
		return fsm.Outcome{}, err
	}
	if err := m.RemoveFromServices(ctx, s.op.Owner()); err != nil {
		return fsm.Outcome{}, err
	}
	return operation.DoneUnless(s.cluster.DB.Quiesce(ctx, m.Member))
}

// HandOverBeforeRestart moves the primary off a member whose pod is about to be deleted. Otherwise
// it does not wait for the peers: the member is out of service, and only its restart brings it back.
func HandOverBeforeRestart(ctx context.Context, s *Subject) (fsm.Outcome, error) {
	c, m := s.cluster, s.member
	if !c.HasPrimaryRole() || m.Pod == nil || m.Pod.UID != s.op.Member.PodUID || m.Pod.DeletionTimestamp != nil {
		return operation.Done()
	}
	if c.Observe(ctx); c.Primary() != m || len(c.Members) == 1 {
		return operation.Done()
	}
	return s.handOverFrom(ctx, m)
}

// ReplacePod deletes the pod that was quiesced, and waits until there is a new one.
func ReplacePod(ctx context.Context, s *Subject) (fsm.Outcome, error) {
	m := s.member
	if m.Pod == nil {
		return AwaitPod(ctx, s)
	}
	// Someone else may have replaced the pod before the image was set.
	outdated := s.op.Spec.Upgrade != nil && m.Rack.UpgradeUnfinished() && m.Rack.CheckNoRollout() == nil && !m.Updated()
	if m.Pod.UID != s.op.Member.PodUID && !outdated {
		return operation.Done()
	}
	return s.restart(ctx)
}

func (s *Subject) restart(ctx context.Context) (fsm.Outcome, error) {
	if err := s.member.DeletePod(ctx); err != nil {
		return fsm.Outcome{}, err
	}
	return s.wait(v1alpha1.ReasonPodTerminating, "the pod of %s is terminating", s.member.Name)
}

// AwaitPod waits until the member has a pod with an address.
func AwaitPod(_ context.Context, s *Subject) (fsm.Outcome, error) {
	return doneUnlessProblem(s.member.PodProblem())
}

// doneUnlessProblem keeps a nil *Problem from becoming an error that is not nil.
func doneUnlessProblem(problem *database.Problem) (fsm.Outcome, error) {
	if problem != nil {
		return fsm.Outcome{}, problem
	}
	return operation.Done()
}

// JoinCluster has the driver make the server part of its cluster, and restarts the server if the driver asks for that.
func JoinCluster(ctx context.Context, s *Subject) (fsm.Outcome, error) {
	// With a rack missing, the member could be taken for the only one, and unfenced.
	if err := s.cluster.CheckRacksExist(); err != nil {
		return fsm.Outcome{}, err
	}
	if err := s.checkPrimaryHasItsWrites(ctx); err != nil || s.cluster.OperatorMovesPrimary() {
		return operation.DoneUnless(err)
	}
	if err := s.cluster.DB.Admit(ctx, s.member.Member); errors.Is(err, database.ErrNeedsRestart) {
		return s.restart(ctx)
	} else if err != nil {
		return fsm.Outcome{}, err
	}
	return operation.DoneUnless(s.member.EndMaintenance(ctx))
}

// checkPrimaryHasItsWrites refuses an old primary whose switchover was not verified, while it has writes that the primary lacks.
// Replication could overwrite them.
func (s *Subject) checkPrimaryHasItsWrites(ctx context.Context) error {
	c, m := s.cluster, s.member
	if members.UnverifiedHold(c.DatabaseCluster, m.Name) == nil || len(c.Members) == 1 {
		return nil
	}
	c.Observe(ctx)
	switch c.Primary() {
	case m:
		return nil
	case nil:
		return database.Wait(v1alpha1.ReasonSwitchoverUnverified, "%s cannot be compared with the primary until exactly one member takes writes", m.Name)
	}
	err := c.VerifyServers(ctx, m, c.Primary())
	if problem := database.AsProblem(err); problem != nil && problem.Final {
		return fsm.Refuse(v1alpha1.ReasonSwitchoverUnverified, "%s keeps its hold, and may have the only copy of some writes: %s", m.Name, problem.Message)
	}
	return err
}

// ReturnToServices waits until the member has caught up, gives it its labels back, and waits until its pod is Ready.
func ReturnToServices(ctx context.Context, s *Subject) (fsm.Outcome, error) {
	m := s.member
	if s.cluster.Observe(ctx); m.PodProblem() == nil && m.State.Problem == nil {
		if err := m.ReturnToServices(ctx); err != nil {
			return fsm.Outcome{}, err
		}
	}
	return doneUnlessProblem(m.Problem())
}

// returnAll brings members back into service, and answers for the first that is not back yet. It acts on
// all of them before it waits for any, since a StatefulSet may start a pod only once the one before it is Ready.
func (s *Subject) returnAll(ctx context.Context, returning []*members.Member) (fsm.Outcome, error) {
	first, firstErr := operation.Done()
	blockers := s.op.Blockers
	for _, m := range returning {
		outcome, err := fsm.Sequence(AwaitPod, JoinCluster, ReturnToServices)(ctx, &Subject{op: s.op, cluster: s.cluster, member: m})
		if firstErr == nil && first.Fires(fsm.Done) {
			first, firstErr, blockers = outcome, err, s.op.Blockers
		}
	}
	s.op.Blockers = blockers
	return first, firstErr
}
