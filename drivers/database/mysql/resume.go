package mysql

import (
	"cmp"
	"context"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/drivers/database/internal/replication"
)

// MayBePromoted implements database.SwitchoverResumer.
func (c *cluster) MayBePromoted(ctx context.Context, from, to database.Member) (bool, error) {
	return mayBePromoted(from.Name, to.Name, describeAll(c.statuses(ctx, c.members)))
}

// mayBePromoted decides from one reading of every member. It relies on the order
// of a switchover: the fence, the catch-up, the candidate's detach, and then its promotion.
func mayBePromoted(from, to string, servers []replication.Server) (bool, error) {
	if err := checkNoFailover(from, to, servers); err != nil {
		return false, err
	}
	old, candidate := replication.Named(servers, from), replication.Named(servers, to)
	detached := candidate.Source == nil
	switch {
	case candidate.Primary() && !old.Primary():
		return true, nil
	case candidate.Err != nil && old.Primary():
		problem := database.AsProblem(candidate.Err)
		return false, database.Wait(problem.Reason, "%s takes writes, but it is not known whether %s was promoted: %s", from, to, problem.Message)
	case candidate.Err != nil:
		return false, writesStoppedUntilPromoted(to, candidate.Err)
	case old.Err != nil && !detached:
		// Nothing shows that the old primary was ever fenced.
		return false, writesStoppedUntilPromoted(to, old.Err)
	case old.Err != nil:
		err := checkHasEveryWrite(candidate, servers)
		return err == nil, writesStoppedUntilPromoted(to, err)
	case detached && old.ReadOnly:
		// Even if the candidate has taken no write, the statement that promotes it may still be on its way.
		return true, nil
	case !detached && !old.ReadOnly:
		return false, nil
	}
	// Two states are left: a replica of a fenced primary, and a detached candidate beside a writable one. Both can follow a promotion,
	// if a restart has made the candidate a replica again or a person has lifted the fence. So look for writes that only the candidate has.
	return replication.Lacks(old, candidate)
}

// checkHasEveryWrite returns an error if a member that answers has a transaction that the
// candidate lacks. Being detached is not proof enough, because a candidate that has lost its volume has no source either.
func checkHasEveryWrite(candidate replication.Server, servers []replication.Server) error {
	for _, other := range servers {
		if other.Err != nil {
			continue
		}
		lacks, err := replication.Lacks(candidate, other)
		if err != nil {
			return err
		}
		if lacks {
			return database.Wait(v1alpha1.ReasonReplicationLag, "%s has transactions that %s lacks, and the old primary does not answer", other.Name, candidate.Name)
		}
	}
	return nil
}

// checkNoFailover stops a resumed promotion if someone has promoted a third member meanwhile. That one has the newest writes.
func checkNoFailover(from, to string, servers []replication.Server) error {
	for _, other := range servers {
		if other.Primary() && other.Name != from && !replication.Named(servers, to).Primary() {
			return database.Wait(v1alpha1.ReasonMemberNotReady, "%s is not promoted, because %s has become the primary meanwhile", to, other.Name)
		}
	}
	return nil
}

// prepareAgain repeats the work of Fence, for a promotion that does not directly follow it.
func (c *cluster) prepareAgain(ctx context.Context, primary, candidate *server) error {
	if err := c.fenceAgain(ctx, primary, candidate); err != nil {
		return err
	}
	semiSync, err := copySemiSyncTuning(ctx, primary, candidate)
	if database.Is(err, v1alpha1.ReasonMemberUnreachable) {
		semiSync, err = inferSemiSync(ctx, candidate)
	}
	if err != nil {
		return err
	}
	return candidate.prepareForWrites(ctx, semiSync)
}

// fenceAgain resumes a switchover after a gap, in which the old primary may have
// been restarted or unfenced. If it is down, we rely on its persisted fence.
func (c *cluster) fenceAgain(ctx context.Context, primary, candidate *server) error {
	st := candidate.status(ctx)
	if st.err != nil {
		return st.err
	}
	if err := primary.fence(ctx); database.Is(err, v1alpha1.ReasonMemberUnreachable) {
		return nil
	} else if err != nil {
		return err
	}
	written, err := value[string](ctx, primary, primary.timeout, "SELECT @@global.gtid_executed")
	if err != nil {
		return err
	}
	missing, err := candidate.missingGTIDs(ctx, written)
	if err != nil || missing == "" || st.primary() {
		return err
	}
	// With writes of its own too, the two have diverged, and only a person can choose.
	if extra, err := primary.missingGTIDs(ctx, st.executed); err != nil || extra != "" {
		return cmp.Or[error](err, replication.Errant(primary.Name))
	}
	if err := c.follow(ctx, st, primary.status(ctx)); err != nil {
		return err
	}
	return catchUp(ctx, primary, candidate)
}
