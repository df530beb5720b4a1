package mysql

import (
	"context"
	"errors"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/drivers/database/internal/replication"
)

// Fence also detaches the candidate, as its last act. The candidate stays read-only, so Repoint can undo that.
// Keep the detach last: MayBePromoted takes it as proof that the primary was fenced and the candidate had caught up.
func (c *cluster) Fence(ctx context.Context, from, to database.Member) error {
	c.readyCandidate, c.abandoning = "", false
	primary, candidate := c.servers[from.Name], c.servers[to.Name]
	if err := checkBeforeFence(ctx, primary, candidate); err != nil {
		return err
	}
	semiSync, err := copySemiSyncTuning(ctx, primary, candidate)
	if err != nil {
		return err
	}
	// If it was on already, it has given up waiting by now. Only turning it on anew makes the first write wait.
	if err := candidate.stopWaitingForReplicas(ctx, semiSync); err != nil {
		return err
	}
	semiSync.value = "OFF"
	// Whatever the candidate applies now, it need not apply while the writes are stopped.
	if _, err := awaitWrites(ctx, primary, candidate); err != nil {
		return err
	}
	if err := primary.fence(ctx); err != nil {
		return err
	}
	if err := catchUp(ctx, primary, candidate); err != nil {
		return err
	}
	if err := candidate.prepareForWrites(ctx, semiSync); err != nil {
		return err
	}
	c.readyCandidate = to.Name
	return nil
}

// checkBeforeFence checks the privileges and the candidate. catchUp finds errant transactions too, but only once the writes are stopped.
func checkBeforeFence(ctx context.Context, primary, candidate *server) error {
	ofCandidate := candidate.status(ctx)
	if err := checkPrivileges(ctx, ofCandidate); err != nil {
		return err
	}
	ofPrimary := primary.status(ctx)
	if ofPrimary.err != nil {
		return ofPrimary.err
	}
	return checkCandidate(ctx, ofCandidate, ofPrimary)
}

// checkPrivileges runs harmless statements that need the same privileges as a promotion.
// A privilege that was found missing only after the fence would leave no primary.
func checkPrivileges(ctx context.Context, candidate status) error {
	if candidate.err != nil || candidate.source == nil {
		// With no source, an earlier try has detached it.
		return candidate.err
	}
	for _, statement := range []string{"START REPLICA", "FLUSH LOCAL RELAY LOGS", "SET GLOBAL read_only = ON"} {
		if err := candidate.exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// prepareForWrites detaches a candidate, and turns the variable on that makes it semi-synchronous, if it is given one.
func (s *server) prepareForWrites(ctx context.Context, semiSync variable) error {
	if err := s.detach(ctx); err != nil {
		return err
	}
	return s.persist(ctx, semiSync, "ON")
}

// awaitWrites returns what the primary has written so far, once the candidate has
// applied it. Seconds_Behind_Source proves nothing: it reads 0 on a replica that is cut off.
func awaitWrites(ctx context.Context, primary, candidate *server) (written string, err error) {
	if written, err = value[string](ctx, primary, primary.timeout, "SELECT @@global.gtid_executed"); err != nil {
		return "", err
	}
	timedOut, err := value[bool](ctx, candidate, 2*candidate.timeout, "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, ?)", written, candidate.timeout.Seconds())
	if err == nil && timedOut {
		err = database.Wait(v1alpha1.ReasonReplicationLag, "%s did not catch up with %s within %s", candidate.Name, primary.Name, candidate.timeout)
	}
	return written, err
}

// catchUp returns nil once the candidate has exactly the fenced primary's transactions.
func catchUp(ctx context.Context, primary, candidate *server) error {
	written, err := awaitWrites(ctx, primary, candidate)
	if err != nil {
		return err
	}
	extra, err := value[string](ctx, candidate, candidate.timeout, "SELECT GTID_SUBTRACT(@@global.gtid_executed, ?)", written)
	if err == nil && extra != "" {
		return replication.Errant(candidate.Name)
	}
	return err
}

func (c *cluster) Promote(ctx context.Context, from, to database.Member) error {
	primary, candidate := c.servers[from.Name], c.servers[to.Name]
	ready := c.readyCandidate == to.Name
	c.readyCandidate = ""
	var err error
	if !ready {
		if err := checkNoFailover(from.Name, to.Name, describeAll(c.statuses(ctx, c.members))); err != nil {
			return err
		}
		err = c.prepareAgain(ctx, primary, candidate)
	}
	if err == nil {
		err = candidate.unfence(ctx)
	}
	return writesStoppedUntilPromoted(to.Name, err)
}

// writesStoppedUntilPromoted makes a Problem say first that no server takes writes.
func writesStoppedUntilPromoted(candidate string, err error) error {
	if problem, ok := errors.AsType[*database.Problem](err); ok {
		return database.Wait(problem.Reason, "no server takes writes until %s is promoted: %s", candidate, problem.Message)
	}
	return err
}

func (c *cluster) Unfence(ctx context.Context, m database.Member) error {
	c.readyCandidate = ""
	all := c.statuses(ctx, c.members)
	if err := replication.CheckUnfence(m.Name, describeAll(all)); err != nil {
		return err
	}
	s := statusOf(all, m.Name)
	c.abandoning = true
	if s.readOnly {
		if err := s.unfence(ctx); err != nil {
			return err
		}
	}
	return s.forgetFence(ctx)
}
