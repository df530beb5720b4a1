package mysql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/drivers/database/internal/dial"
	"github.com/nodeops-dev/nodeops/drivers/database/internal/drivertest"
	"github.com/nodeops-dev/nodeops/drivers/database/mysql"
	"github.com/nodeops-dev/nodeops/internal/kube/lease"
	"github.com/nodeops-dev/nodeops/internal/testenv/mysqld"
	"github.com/nodeops-dev/nodeops/internal/testenv/process"
	"github.com/nodeops-dev/nodeops/internal/testenv/programs"
	"github.com/nodeops-dev/nodeops/internal/testenv/tier"
)

// fixture is three real servers, of which the first begins as the primary.
type fixture struct {
	host    *mysqld.Host
	port    int
	members []database.Member
	writers *mysqld.Writers
	plugins []string

	mu      sync.Mutex
	servers []*mysqld.Server
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFixture(t *testing.T) *fixture {
	host, err := mysqld.NewHost(t.Context())
	if err != nil {
		programs.SkipOrFail(t, err)
	}
	t.Cleanup(host.Close)
	f := &fixture{host: host, servers: make([]*mysqld.Server, 3), plugins: []string{"semisync_source", "semisync_replica"}}
	f.port, err = process.FreePort()
	must(t, err)
	t.Cleanup(func() {
		for _, s := range f.running() {
			s.Kill()
		}
	})
	for i := range f.servers {
		f.members = append(f.members, database.Member{Name: fmt.Sprint("orders-", i), Address: fmt.Sprint("127.0.8.", i+1)})
	}
	must(t, errors.Join(dial.AskAll(f.members, func(m database.Member) error {
		return f.boot(t.Context(), slices.Index(f.members, m), false)
	})...))
	must(t, f.servers[0].Lead(t.Context()))
	for _, m := range f.members[1:] {
		drivertest.Until(t, "done", func() error { return f.open(t).Admit(t.Context(), m) })
	}
	f.writers = mysqld.StartWriters(f.running, 20*time.Millisecond)
	t.Cleanup(f.writers.Stop)
	return f
}

func (f *fixture) boot(ctx context.Context, i int, writable bool) error {
	m := f.members[i]
	server, err := f.host.Start(ctx, mysqld.Options{Disk: m.Name, Version: mysqld.Version84, Address: m.Address, Port: f.port, Writable: writable, Plugins: f.plugins})
	f.mu.Lock()
	defer f.mu.Unlock()
	f.servers[i] = server
	return err
}

func (f *fixture) running() []*mysqld.Server {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.servers), func(s *mysqld.Server) bool { return s == nil })
}

type switcher interface {
	database.Database
	database.Switcher
	database.SwitchoverChecker
	database.SwitchoverResumer
	database.SwitchoverVerifier
}

func (f *fixture) open(t *testing.T) switcher { return f.openAs(t, mysqld.User, mysqld.Password) }

func (f *fixture) openAs(t *testing.T, user, password string) switcher {
	return f.openWith(t, mysql.Driver{Timeout: 2 * time.Second}, user, password)
}

func (f *fixture) openWith(t *testing.T, driver mysql.Driver, user, password string) switcher {
	secret := mysqld.Credentials()
	secret["username"], secret["password"] = []byte(user), []byte(password)
	spec := v1alpha1.DatabaseClusterSpec{MySQL: &v1alpha1.MySQLSpec{CredentialsSecretName: "orders-admin", Port: int32(f.port), MaxLagSeconds: 3}}
	return drivertest.Open(t, driver, spec, f.members, secret).(switcher)
}

func (f *fixture) until(t *testing.T, summary string, i int) {
	t.Helper()
	db := f.open(t)
	drivertest.Until(t, summary, func() error { return drivertest.ProblemOf(t.Context(), db, f.members[i]) })
}

// awaitHealthy waits until all are healthy under that primary, writes go on, and none is lost.
func (f *fixture) awaitHealthy(t *testing.T, primary int) {
	t.Helper()
	for i := range f.members {
		f.until(t, "done", i)
	}
	if !f.servers[primary].TakesWrites(t.Context()) {
		t.Fatalf("member %d is not the primary", primary)
	}
	before := f.writers.Acknowledged()
	drivertest.Until(t, "done", func() error {
		if f.writers.Acknowledged() == before {
			return errors.New("no write succeeds")
		}
		return f.writers.Verify(t.Context())
	})
}

// lockOrders holds a table lock, which on a replica blocks the applier.
func (f *fixture) lockOrders(t *testing.T, i int, kind string) (unlock func()) {
	conn, err := f.servers[i].DB.Conn(t.Context())
	must(t, err)
	_, err = conn.ExecContext(t.Context(), "LOCK TABLES shop.orders "+kind)
	must(t, err)
	return func() {
		_, err := conn.ExecContext(t.Context(), "UNLOCK TABLES")
		must(t, errors.Join(err, conn.Close()))
	}
}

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

func (f *fixture) wantMayBePromoted(t *testing.T, from, to int, want bool) {
	t.Helper()
	if got, err := f.open(t).MayBePromoted(t.Context(), f.members[from], f.members[to]); got != want || err != nil {
		t.Fatalf("MayBePromoted returns %t and %v, want %t", got, err, want)
	}
}

func (f *fixture) handOver(t *testing.T, from, to int) {
	t.Helper()
	db, ctx := f.open(t), t.Context()
	f.wantMayBePromoted(t, from, to, false)
	drivertest.Until(t, "done", func() error { return db.Fence(ctx, f.members[from], f.members[to]) })
	for range 2 {
		f.wantMayBePromoted(t, from, to, true)
		drivertest.Until(t, "done", func() error { return db.Promote(ctx, f.members[from], f.members[to]) })
		drivertest.Until(t, "done", func() error { return db.Repoint(ctx, f.members[to]) })
	}
	drivertest.Want(t, db.Unfence(ctx, f.members[from]), "SeveralPrimaries")
	drivertest.Want(t, db.VerifySwitchover(ctx, f.members[from], f.members[to]), "done")
	f.awaitHealthy(t, to)
}

func (f *fixture) switchover(t *testing.T) {
	if err := f.open(t).Fence(drivertest.LostLease(t), f.members[0], f.members[2]); !errors.Is(err, lease.ErrLapsed) {
		t.Errorf("a deposed leader's fence ended with %v", err)
	}
	drivertest.Want(t, f.open(t).Quiesce(t.Context(), f.members[0]), "SwitchoverAborted!")
	f.handOver(t, 0, 2)
	if state := f.open(t).Observe(t.Context())["orders-2"]; !state.Primary || state.Version != mysqld.Version84 || state.ID == "" {
		t.Errorf("the new primary is %+v", state)
	}
	f.handOver(t, 2, 0)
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

func (f *fixture) blockedFence(t *testing.T) {
	defer f.lockOrders(t, 0, "WRITE")()
	drivertest.Want(t, f.open(t).Fence(t.Context(), f.members[0], f.members[1]), "FenceBlocked", "orders-0")
}

// fenceAround holds the fence of member 0 up with a table lock, and calls meanwhile with the session that has the lock.
func (f *fixture) fenceAround(t *testing.T, candidate int, meanwhile func(writer *sql.Conn)) error {
	// The fence must outwait this test's own statements, on a busy machine too.
	db, ctx := f.openWith(t, mysql.Driver{}, mysqld.User, mysqld.Password), t.Context()
	writer, err := f.servers[0].DB.Conn(ctx)
	must(t, err)
	_, err = writer.ExecContext(ctx, "LOCK TABLES shop.orders WRITE")
	must(t, err)
	fenced := make(chan error, 1)
	go func() { fenced <- db.Fence(ctx, f.members[0], f.members[candidate]) }()
	drivertest.Until(t, "done", func() error {
		return f.servers[0].DB.QueryRowContext(ctx, "SELECT id FROM information_schema.processlist WHERE info LIKE 'SET PERSIST%'").Scan(new(int))
	})
	meanwhile(writer)
	_, err = writer.ExecContext(ctx, "UNLOCK TABLES")
	must(t, errors.Join(err, writer.Close()))
	return <-fenced
}

// lastWriteMissed slips in a write that the candidate cannot apply.
func (f *fixture) lastWriteMissed(t *testing.T) {
	ctx := t.Context()
	var unlock func()
	err := f.fenceAround(t, 1, func(writer *sql.Conn) {
		unlock = f.lockOrders(t, 1, "READ")
		_, err := writer.ExecContext(ctx, "INSERT INTO shop.orders VALUES (-2)")
		must(t, err)
	})
	defer unlock()
	drivertest.Want(t, err, "ReplicationLag", "did not catch up")
	if f.servers[0].TakesWrites(ctx) {
		t.Error("the primary was not fenced")
	}
	f.wantMayBePromoted(t, 0, 1, false)
	must(t, f.open(t).Unfence(ctx, f.members[0]))
}

func (f *fixture) restartedPrimary(t *testing.T) {
	ctx := t.Context()
	drivertest.Until(t, "done", func() error { return f.open(t).Fence(ctx, f.members[0], f.members[1]) })
	f.servers[0].Kill()
	f.wantMayBePromoted(t, 0, 1, true)
	_, err := f.open(t).MayBePromoted(ctx, f.members[0], f.members[2])
	drivertest.Want(t, err, "MemberUnreachable", "no server takes writes", "orders-0")
	drivertest.Until(t, "done", func() error { return f.open(t).Promote(ctx, f.members[0], f.members[1]) })
	drivertest.Want(t, f.open(t).Repoint(ctx, f.members[1]), "MemberUnreachable", "orders-0")

	must(t, f.boot(ctx, 0, true))
	if f.servers[0].TakesWrites(ctx) {
		t.Fatal("the restart lifted the fence")
	}
	drivertest.Until(t, "done", func() error { return f.open(t).Repoint(ctx, f.members[1]) })
	f.awaitHealthy(t, 1)
	f.handOver(t, 1, 0)
}

// fenceAndCrash leaves member 0 fenced, and member 1 caught up and detached.
func (f *fixture) fenceAndCrash(t *testing.T) {
	t.Helper()
	db := f.open(t)
	drivertest.Until(t, "done", func() error { return db.Fence(t.Context(), f.members[0], f.members[1]) })
	if err := db.Promote(drivertest.LostLease(t), f.members[0], f.members[1]); !errors.Is(err, lease.ErrLapsed) {
		t.Errorf("a deposed leader's promotion ended with %v", err)
	}
	db.Close()
	if f.servers[0].TakesWrites(t.Context()) || f.servers[1].TakesWrites(t.Context()) {
		t.Fatal("a server takes writes before the promotion")
	}
}

func (f *fixture) abandoned(t *testing.T) {
	f.fenceAndCrash(t)
	f.fenceAndCrash(t)
	db := f.open(t)
	must(t, errors.Join(db.Unfence(t.Context(), f.members[0]), db.Repoint(t.Context(), f.members[0])))
	f.awaitHealthy(t, 0)
}

func (f *fixture) unfencedMeanwhile(t *testing.T) {
	ctx := t.Context()
	f.fenceAndCrash(t)
	must(t, f.servers[0].Exec(ctx, "SET GLOBAL read_only = OFF", "INSERT INTO shop.orders VALUES (-1)"))
	drivertest.Until(t, "done", func() error { return f.open(t).Promote(ctx, f.members[0], f.members[1]) })
	var id int
	must(t, f.servers[1].DB.QueryRowContext(ctx, "SELECT id FROM shop.orders WHERE id = -1").Scan(&id))
	drivertest.Until(t, "done", func() error { return f.open(t).Repoint(ctx, f.members[1]) })
	f.awaitHealthy(t, 1)
	f.handOver(t, 1, 0)
}

func (f *fixture) failedOverMeanwhile(t *testing.T) {
	ctx := t.Context()
	f.fenceAndCrash(t)
	var written string
	must(t, f.servers[0].DB.QueryRowContext(ctx, "SELECT @@global.gtid_executed").Scan(&written))
	must(t, f.servers[2].Exec(ctx, "DO WAIT_FOR_EXECUTED_GTID_SET('"+written+"', 60)", "STOP REPLICA", "RESET REPLICA ALL", "SET GLOBAL read_only = OFF"))
	err := f.open(t).Promote(ctx, f.members[0], f.members[1])
	if err == nil || !strings.Contains(err.Error(), "has become the primary meanwhile") || f.servers[1].TakesWrites(ctx) {
		t.Fatalf("the promotion went on: %v", err)
	}
	drivertest.Until(t, "done", func() error { return f.open(t).Repoint(ctx, f.members[2]) })
	f.awaitHealthy(t, 2)
	f.handOver(t, 2, 0)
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
