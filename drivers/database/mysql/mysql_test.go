package mysql_test

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/drivers/database/internal/drivertest"
	"github.com/nodeops-dev/nodeops/drivers/database/mysql"
	"github.com/nodeops-dev/nodeops/internal/testenv/mysqld"
	"github.com/nodeops-dev/nodeops/internal/testenv/tier"
)

// TestOnRealServers tells one story, since servers are slow to start. Each part
// begins with member 0 as the primary.
func TestOnRealServers(t *testing.T) {
	f := newFixture(t)
	for i, part := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"switchover", f.switchover},
		{"credentials", f.credentials},
		{"ca.crt", f.caCrtRequiresTLSAndItsChain},
		{"stopped, lagging and delayed replicas", f.unfitReplicas},
		{"table lock on the primary", f.blockedFence},
		{"candidate that falls behind at the fence", f.lastWriteMissed},
		{"old primary restarted before the promotion", f.restartedPrimary},
		{"switchover abandoned with the candidate detached", f.abandoned},
		{"old primary unfenced before the promotion", f.unfencedMeanwhile},
		{"failover before the promotion", f.failedOverMeanwhile},
		{"replication user", f.replicationUser},
		{"scheduled events", f.scheduledEvents},
		{"semi-synchronous replication", f.semiSync},
		{"new primary restarted", f.restartedNewPrimary},
		{"write on the old primary after the promotion", f.lostWrite},
		{"member that hangs", f.hanging},
		{"errant transaction, and leaving", f.errantAndLeave},
	} {
		run := func(t *testing.T) {
			if i > 0 {
				tier.Slow(t)
			}
			part.run(t)
		}
		if f.awaitHealthy(t, 0); !t.Run(part.name, run) {
			return
		}
	}
}

func (f *fixture) credentials(t *testing.T) {
	err := f.openAs(t, mysqld.User, "wr0ng").Fence(t.Context(), f.members[0], f.members[1])
	drivertest.Want(t, err, "CredentialsRefused", "Secret orders-admin")
	if strings.Contains(err.Error(), "wr0ng") {
		t.Errorf("the password is in %q", err)
	}
	// Found after the fence, the missing privilege would leave no primary.
	drivertest.Want(t, f.openAs(t, mysqld.WeakUser, mysqld.Password).Fence(t.Context(), f.members[0], f.members[1]), "CredentialsRefused", "privilege")
}

func (f *fixture) unfitReplicas(t *testing.T) {
	db, ctx := f.open(t), t.Context()
	must(t, f.servers[1].Exec(ctx, "STOP REPLICA IO_THREAD"))
	f.until(t, "ReplicationStopped", 1)
	must(t, f.servers[1].Exec(ctx, "STOP REPLICA", "CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 600"))
	must(t, db.Admit(ctx, f.members[1]))
	f.until(t, "ReplicationLag", 1)
	drivertest.Want(t, drivertest.ProblemOf(ctx, db, f.members[1]), "ReplicationLag", "delayed")
	must(t, f.servers[1].Exec(ctx, "STOP REPLICA", "CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 0", "START REPLICA"))

	unlock := f.lockOrders(t, 2, "READ")
	defer unlock()
	f.until(t, "ReplicationLag", 2)
	drivertest.Want(t, db.Fence(ctx, f.members[0], f.members[2]), "ReplicationLag", "did not catch up")
	if !f.servers[0].TakesWrites(ctx) {
		t.Error("the writes were stopped for a candidate that was behind already")
	}
	drivertest.Want(t, db.Promote(ctx, f.members[0], f.members[2]), "ReplicationLag")
	must(t, db.Unfence(ctx, f.members[0]))
}

func (f *fixture) hanging(t *testing.T) {
	defer f.servers[1].Freeze()()
	db := f.open(t)
	drivertest.Want(t, drivertest.ProblemOf(t.Context(), db, f.members[1]), "MemberUnreachable", "orders-1", "in time")
	f.until(t, "done", 2)
	drivertest.Want(t, db.Fence(t.Context(), f.members[0], f.members[1]), "MemberUnreachable")
}

func (f *fixture) errantAndLeave(t *testing.T) {
	db, ctx := f.open(t), t.Context()
	err := f.fenceAround(t, 2, func(*sql.Conn) { must(t, f.servers[2].Exec(ctx, "FLUSH PRIVILEGES")) })
	drivertest.Want(t, err, "ErrantTransactions")
	must(t, db.Unfence(ctx, f.members[0]))
	f.until(t, "ErrantTransactions", 2)
	drivertest.Want(t, db.Fence(ctx, f.members[0], f.members[2]), "ErrantTransactions")
	if !f.servers[0].TakesWrites(ctx) {
		t.Error("the writes were stopped for a candidate that was errant already")
	}

	for range 2 {
		must(t, db.Leave(ctx, f.members[2], false))
	}
	drivertest.Want(t, drivertest.ProblemOf(ctx, db, f.members[2]), "ReplicationStopped", "has no replication source")
	f.servers[2].Kill()
	drivertest.Want(t, db.Leave(ctx, f.members[2], false), "MemberUnreachable")
	drivertest.Want(t, db.Leave(ctx, f.members[2], true), "done")
}

func TestVersionRules(t *testing.T) {
	db := drivertest.Open(t, mysql.Driver{}, v1alpha1.DatabaseClusterSpec{MySQL: &v1alpha1.MySQLSpec{}}, nil, nil)
	for _, test := range []struct{ running, tag, want string }{
		{"8.0.33", "8.4.2", "done"},
		{"8.0.36-28", "8.0.35-oracle", "done"},
		{"8.0.33", "8.0", "done"},
		{"8.0.33-25", "8.0.33", "done"},
		{"8.4.2", "8.4.0", "done"},
		{"5.7.44-log", "8.0.33", "done"},
		{"8.0.35", "8.0.34", "VersionRefused!"},
		{"9.0.1", "9.0.0", "VersionRefused!"},
		{"5.7.44-log", "8.4.2", "VersionRefused!"},
		{"8.4.2", "9.6", "done"},
		{"9.6.0", "10.0.1", "done"},
		{"8.4.2", "8.0.33", "VersionRefused!"},
		{"9.6.0", "8.4.2", "VersionRefused!"},
		{"8.0.33", "9.0.1", "VersionRefused!"},
		{"8.0.33", "latest", "VersionRefused!"},
		{"8.0.33", "8", "VersionRefused!"},
		{"8.0.33", "", "VersionRefused!"},
		{"", "8.4.2", "MemberUnreachable"},
	} {
		if got := drivertest.Summary(db.CheckUpgrade(t.Context(), database.Member{Name: "m"}, test.running, test.tag)); got != test.want {
			t.Errorf("from %q to %q: got %s, want %s", test.running, test.tag, got, test.want)
		}
	}
}
