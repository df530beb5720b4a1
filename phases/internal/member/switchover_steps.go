package member

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/database/members"
	"github.com/nodeops-dev/nodeops/phases/internal/operation"
)

// settleTimeout is how long a promoted member may stay read-only, or out of its Services, before the switchover fails.
const settleTimeout = 2 * time.Minute

// Fence checks the switchover, and stops the primary's writes unless that is left to Promote. Any error is final.
func Fence(ctx context.Context, s *Switchover) (fsm.Outcome, error) {
	_, err := s.cluster.CheckSwitchover(ctx, s.from, s.to)
	switch _, fencesLater := s.driver.(database.SwitchoverResumer); {
	case err != nil:
	case s.cluster.OperatorMovesPrimary():
		return s.askOperator(ctx)
	case !fencesLater:
		err = s.driver.Fence(ctx, s.from.Member, s.to.Member)
	}
	return operation.DoneUnless(s.abandonOn(err))
}

// abandonOn turns any error of a check or a fence into a refusal. A fence is not repeated, because every try pauses the writes.
func (s *Switchover) abandonOn(err error) error {
	if problem := database.AsProblem(err); problem != nil {
		return fsm.Refuse(problem.Reason, "the primary stays on %s: %s", s.from.Name, problem.Message)
	}
	return nil
}

// fenceOrResume is Done once it is safe to promote the candidate. The first try fences the primary. A later
// try reads the servers, and goes back to Fencing if nothing was promoted.
//
// It must not fence without going back. A former leader may have decided to abandon the switchover, and its
// status update may still be on its way. Going back saves the status, so that update fails with a conflict.
func (s *Switchover) fenceOrResume(ctx context.Context, resumer database.SwitchoverResumer) (fsm.Outcome, error) {
	if s.firstTry {
		return operation.DoneUnless(s.abandonOn(s.driver.Fence(ctx, s.from.Member, s.to.Member)))
	}
	promoted, err := resumer.MayBePromoted(ctx, s.from.Member, s.to.Member)
	if err == nil && !promoted {
		return fsm.Fire(StartOver, fsm.Report{}), nil
	}
	return operation.DoneUnless(err)
}

// Promote makes the candidate the primary. It moves the role label only afterwards,
// because everything that a pod's change wakes would slow the promotion down.
func Promote(ctx context.Context, s *Switchover) (fsm.Outcome, error) {
	if s.cluster.OperatorMovesPrimary() {
		return s.awaitOperator(ctx)
	}
	if resumer, can := s.driver.(database.SwitchoverResumer); can {
		if outcome, err := s.fenceOrResume(ctx, resumer); err != nil || !outcome.Fires(fsm.Done) {
			return outcome, err
		}
	}
	if err := s.driver.Promote(ctx, s.from.Member, s.to.Member); database.Is(err, v1alpha1.ReasonSwitchoverAborted) {
		return refuse(v1alpha1.ReasonSwitchoverAborted, "%v", err)
	} else if err != nil {
		return fsm.Outcome{}, err
	}
	// Clients of the Service should not wait for the save. Repoint sets the labels again.
	_ = s.cluster.MoveRole(ctx, s.from, s.to)
	return operation.Done()
}

// Repoint sets the role labels, and makes every other member replicate from the new primary.
// If it cannot, it checks the servers, so that a switchover which has gone wrong fails without delay.
func Repoint(ctx context.Context, s *Switchover) (fsm.Outcome, error) {
	labelErr := s.cluster.MoveRole(ctx, s.from, s.to)
	if s.cluster.OperatorMovesPrimary() {
		// After a failover the request may still be there, and would demote this member the next time that it is the primary.
		return operation.DoneUnless(cmp.Or(labelErr, s.from.SetDemotion(ctx, false)))
	}
	err := s.driver.Repoint(ctx, s.to.Member)
	if manager, has := s.driver.(database.FailoverManager); has {
		err = cmp.Or(err, manager.ResumeFailover(ctx, s.from.Member, s.to.Member))
	}
	if err != nil {
		err = cmp.Or(s.failIfHopeless(s.verifyServers(ctx)), err)
	}
	return operation.DoneUnless(cmp.Or(err, labelErr))
}

// Verify is Done once only the new primary takes writes, it has all of the old one's, and the Services lead to it.
func Verify(ctx context.Context, s *Switchover) (fsm.Outcome, error) {
	err := s.verifyServers(ctx)
	if err == nil {
		// A pod that was replaced since Repoint has no role label.
		err = s.cluster.MoveRole(ctx, s.from, s.to)
	}
	if err == nil {
		err = s.cluster.CheckServicesMoved(s.from, s.to)
	}
	return operation.DoneUnless(cmp.Or(s.failIfHopeless(err), err))
}

func (s *Switchover) verifyServers(ctx context.Context) error {
	// The hold is written before the failure is saved. A crash between the two must not turn the failure into a success.
	if members.UnverifiedHold(s.cluster.DatabaseCluster, s.from.Name) != nil {
		return database.Refuse(v1alpha1.ReasonSwitchoverUnverified, "an earlier check has put a hold on %s", s.from.Name)
	}
	return s.cluster.VerifyServers(ctx, s.from, s.to)
}

// failIfHopeless returns a refusal for a Problem that is final, or for a wrong state that has lasted too long, and otherwise nil.
// A server that does not answer shows nothing wrong, so it is awaited until the operation's deadline.
func (s *Switchover) failIfHopeless(err error) error {
	problem, isProblem := errors.AsType[*database.Problem](err)
	if !isProblem {
		return nil
	}
	wrong := slices.Contains([]v1alpha1.Reason{v1alpha1.ReasonNoPrimary, v1alpha1.ReasonWrongRoleLabel, v1alpha1.ReasonMemberNotReady}, problem.Reason)
	if problem.Final || (wrong && s.waited >= settleTimeout) {
		return fsm.Refuse(problem.Reason, "%s", problem.Message)
	}
	return nil
}
