package mysql

import (
	"cmp"
	"context"

	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/drivers/database/internal/dial"
	"github.com/nodeops-dev/nodeops/drivers/database/internal/replication"
)

// Repoint also does the parts of a promotion that can wait until the writes have resumed.
func (c *cluster) Repoint(ctx context.Context, m database.Member) error {
	c.readyCandidate = ""
	primary := c.servers[m.Name].status(ctx)
	if primary.err != nil {
		return primary.err
	}
	if !primary.primary() {
		if err := c.unfenceRestarted(ctx, m); err != nil {
			return err
		}
	}
	errs := dial.AskAll(database.Others(c.members, m), func(other database.Member) error {
		return c.repointReplica(ctx, c.servers[other.Name].status(ctx), primary)
	})
	if !c.abandoning {
		errs = append(errs, primary.forgetFence(ctx), c.moveEvents(ctx, primary.server))
	}
	return cmp.Or(errs...)
}

// unfenceRestarted lets a new primary take writes again after it has restarted read-only. Another tool
// may have failed over meanwhile, so every member must answer, be read-only, and have no write that it lacks.
func (c *cluster) unfenceRestarted(ctx context.Context, m database.Member) error {
	all := c.statuses(ctx, c.members)
	if err := replication.CheckUnfence(m.Name, describeAll(all)); err != nil {
		return err
	}
	primary := statusOf(all, m.Name)
	for _, s := range all {
		if err := cmp.Or(s.err, checkNothingLacks(primary, s)); err != nil {
			return err
		}
	}
	return primary.unfence(ctx)
}

// repointReplica has a member follow the primary. An old primary with writes that the
// new one lacks is only fenced, because replication could overwrite their only copy.
func (c *cluster) repointReplica(ctx context.Context, s, primary status) error {
	if s.primary() {
		if err := s.fence(ctx); err != nil {
			return err
		}
		s = s.status(ctx)
	}
	if s.err == nil && s.source == nil {
		if err := checkNothingLacks(primary, s); err != nil {
			return err
		}
	}
	return c.follow(ctx, s, primary)
}

func checkNothingLacks(primary, other status) error {
	lacks, err := replication.Lacks(describe(primary, nil), describe(other, nil))
	if lacks {
		return replication.Errant(other.Name)
	}
	return err
}

// follow fences a member and has it replicate from the primary.
func (c *cluster) follow(ctx context.Context, s, primary status) error {
	if err := cmp.Or(s.err, primary.err); err != nil {
		return err
	}
	if !s.readOnly {
		if err := s.fence(ctx); err != nil {
			return err
		}
	}
	if src := s.source; src != nil {
		following := src.running() && src.uuid == primary.uuid
		connecting := src.host == primary.host && src.receiver == "Connecting" && src.applier == "Yes" && src.errno == 0
		if following || connecting {
			return nil
		}
	}

	if err := c.checkPasswordLength(); err != nil {
		return err
	}
	// This comes first, since STOP REPLICA would wait for an applier that waits.
	if err := prepareSemiSyncReplica(ctx, s, primary.server); err != nil {
		return err
	}
	change := `CHANGE REPLICATION SOURCE TO SOURCE_HOST = ?, SOURCE_PORT = ?, SOURCE_USER = ?, SOURCE_PASSWORD = ?,
		SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1`
	if c.requireTLS {
		change += ", SOURCE_SSL = 1"
	}
	if err := s.exec(ctx, "STOP REPLICA"); err != nil {
		return err
	}
	if err := s.exec(ctx, change, primary.host, c.Spec.Port, c.replicaUser, c.replicaPassword); err != nil {
		return err
	}
	return s.exec(ctx, "START REPLICA")
}
