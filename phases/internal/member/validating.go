package member

import (
	"cmp"
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/database/members"
	"github.com/nodeops-dev/nodeops/phases/internal/operation"
)

// Validate is Steps for the phase Validating. It first finds the target's DatabaseCluster, and takes its lock.
func (h *Handlers) Validate(steps ...Step) operation.Handler {
	return func(ctx context.Context, op *operation.Operation) (fsm.Outcome, error) {
		// The cache may not have a DatabaseCluster that was applied along with the operation.
		var clusters v1alpha1.DatabaseClusterList
		target := op.Spec.Member
		if err := h.Live.List(ctx, &clusters, client.InNamespace(target.Namespace)); err != nil {
			return fsm.Outcome{}, fmt.Errorf("list DatabaseClusters: %w", err)
		}
		dbc := members.ClusterOf(clusters.Items, string(target.Namespace), target.Name)
		if dbc == nil {
			return refuse(v1alpha1.ReasonTargetNotFound, "no DatabaseCluster in namespace %s lists the StatefulSet of %s", target.Namespace, target.Name)
		}
		key := client.ObjectKeyFromObject(dbc)
		return h.withLock(ctx, op, key, func() (fsm.Outcome, error) {
			s, err := h.loadTarget(ctx, op, key)
			if err != nil {
				return fsm.Outcome{}, err
			}
			defer s.cluster.Close()
			return fsm.Sequence(steps...)(ctx, s)
		})
	}
}

// PinTarget waits while another member has a hold. It then starts status.member anew, with the StatefulSet's UID.
func PinTarget(_ context.Context, s *Subject) (fsm.Outcome, error) {
	op, rack := s.op, s.member.Rack
	// Admission has checked this too, but from the cache.
	if problem := members.HeldPeer(s.cluster.DatabaseCluster, op.Spec.Member.Name); problem != nil {
		return fsm.Outcome{}, problem
	}
	// Any other operation would release the hold without a check, and a Decommission could delete the volume.
	if problem := members.UnverifiedHold(s.cluster.DatabaseCluster, op.Spec.Member.Name); problem != nil && op.Spec.Type != v1alpha1.Join {
		return refuse(problem.Reason, "%s", problem.Message)
	}
	_, adopted := members.FailedHolds(s.cluster.DatabaseCluster)[op.Spec.Member.Name]
	op.Member = &v1alpha1.MemberRecord{Database: v1alpha1.ObjectName(s.cluster.Name), Adopted: adopted}
	if rack.Set != nil {
		// The retry of a migration finds the new StatefulSet that the first attempt created.
		resumes := adopted && Migrates(op.Spec)
		if op.Spec.TargetUID != "" && op.Spec.TargetUID != rack.Set.UID && !resumes {
			return refuse(v1alpha1.ReasonTargetGone, "StatefulSet %s was replaced by a new one with the same name", rack.Name)
		}
		op.Member.RackUID = rack.Set.UID
	}
	return operation.Done()
}

// CheckRackExists refuses a member whose StatefulSet is missing.
func CheckRackExists(_ context.Context, s *Subject) (fsm.Outcome, error) {
	if rack := s.member.Rack; rack.Set == nil {
		return refuse(v1alpha1.ReasonTargetNotFound, "there is no StatefulSet %s in namespace %s", rack.Name, s.cluster.Namespace)
	}
	return operation.Done()
}

// CheckExists refuses a member whose ordinal is outside its StatefulSet.
func CheckExists(_ context.Context, s *Subject) (fsm.Outcome, error) {
	if !s.member.Exists() {
		return refuse(v1alpha1.ReasonTargetNotFound, "StatefulSet %s has no member %s", s.member.Rack.Name, s.member.Name)
	}
	return operation.Done()
}

// CheckNotRemoved refuses a member that someone has scaled away since Validating. Its driver no longer knows it.
func CheckNotRemoved(_ context.Context, s *Subject) (fsm.Outcome, error) {
	if !s.member.Exists() {
		return refuse(v1alpha1.ReasonTargetGone, "StatefulSet %s no longer has the member %s", s.member.Rack.Name, s.member.Name)
	}
	return operation.Done()
}

// IfRequeued runs the checks only for an operation that has been in Requeued. It had no lock there, so another may have changed its member.
func IfRequeued(checks ...Step) Step {
	return func(ctx context.Context, s *Subject) (fsm.Outcome, error) {
		if s.op.Yields == 0 {
			return operation.Done()
		}
		return fsm.Sequence(CheckNotRemoved, fsm.Sequence(checks...))(ctx, s)
	}
}

// CheckNotLeaving observes the database, and refuses a member that is being decommissioned.
func CheckNotLeaving(ctx context.Context, s *Subject) (fsm.Outcome, error) {
	if s.cluster.Observe(ctx); s.member.Leaving() {
		return refuse(v1alpha1.ReasonTargetLeaving, "%s is being decommissioned", s.member.Name)
	}
	return operation.Done()
}

// CheckDrain refuses a member that would not stay out of its Services.
func CheckDrain(_ context.Context, s *Subject) (fsm.Outcome, error) {
	return operation.DoneUnless(s.member.CheckStaysOutOfServices())
}

// CheckSameImage refuses a restart that would change the member's image. That would be an upgrade without its checks.
func CheckSameImage(_ context.Context, s *Subject) (fsm.Outcome, error) {
	if m := s.member; m.Rack.UpgradeUnfinished() && m.Pod != nil && !m.Updated() {
		return refuse(v1alpha1.ReasonUpgradeUnfinished, "%s would restart on the image %s of an unfinished upgrade; finish that upgrade instead", m.Name, m.Rack.Image())
	}
	return operation.Done()
}

// CheckJoin refuses a member that can neither be added to its rack nor be returned to service.
func CheckJoin(ctx context.Context, s *Subject) (fsm.Outcome, error) {
	m := s.member
	switch next := m.Rack.NextOrdinal(); {
	case m.Exists() && s.op.Member.Adopted:
		// After a decommission that failed, the member may stay.
		return operation.DoneUnless(m.CheckDisks(ctx))
	case m.Exists():
		return CheckNotLeaving(ctx, s)
	case m.Ordinal != next:
		return refuse(v1alpha1.ReasonNotLastMember, "StatefulSet %s can grow only by its next member, %s", m.Rack.Name, members.Name(m.Rack.Name, next))
	case len(m.Rack.Members) >= v1alpha1.MaxRackMembers:
		return refuse(v1alpha1.ReasonInvalidSpec, "a rack has at most %d members", v1alpha1.MaxRackMembers)
	}
	if err := m.Rack.CheckMayScale(); err != nil {
		return fsm.Outcome{}, err
	}
	if m.Rack.UpgradeUnfinished() {
		return refuse(v1alpha1.ReasonUpgradeUnfinished, "StatefulSet %s is only partly upgraded to %s; finish that upgrade first", m.Rack.Name, m.Rack.Image())
	}
	s.op.Member.New = true
	return operation.DoneUnless(m.CheckDisks(ctx))
}

// CheckDecommission refuses a member that its rack cannot shrink by, or that the database needs for its minMembers.
func CheckDecommission(ctx context.Context, s *Subject) (fsm.Outcome, error) {
	c, m := s.cluster, s.member
	if s.op.Member.Adopted && m.Ordinal == m.Rack.NextOrdinal() {
		return operation.Done() // The earlier attempt got as far as shrinking the rack.
	}
	_, missing := CheckExists(ctx, s)
	if err := cmp.Or(missing, m.Rack.CheckMayScale(), checkLast(m), c.CheckRacksExist()); err != nil {
		return fsm.Outcome{}, err
	}
	if len(c.Members) <= int(c.Spec.MinMembers) {
		return refuse(v1alpha1.ReasonMinMembers, "DatabaseCluster %s has %d members, and its minMembers is %d", c.Name, len(c.Members), c.Spec.MinMembers)
	}
	return operation.Done()
}

func checkLast(m *members.Member) error {
	if last := m.Rack.NextOrdinal() - 1; m.Ordinal < last {
		return fsm.Refuse(v1alpha1.ReasonNotLastMember, "StatefulSet %s can shrink only by its last member, %s", m.Rack.Name, members.Name(m.Rack.Name, last))
	}
	return nil
}
