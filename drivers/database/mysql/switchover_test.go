package mysql_test

import (
	"database/sql"
	"errors"
	"strings"
	"testing"

	"github.com/nodeops-dev/nodeops/drivers/database/internal/drivertest"
	"github.com/nodeops-dev/nodeops/drivers/database/mysql"
	"github.com/nodeops-dev/nodeops/internal/kube/lease"
	"github.com/nodeops-dev/nodeops/internal/testenv/mysqld"
)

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

func (f *fixture) blockedFence(t *testing.T) {
	defer f.lockOrders(t, 0, "WRITE")()
	drivertest.Want(t, f.open(t).Fence(t.Context(), f.members[0], f.members[1]), "FenceBlocked", "orders-0")
}

// fenceAround runs Fence on member 0, and blocks it with a table lock until the function returns. The function gets the session that has the lock.
func (f *fixture) fenceAround(t *testing.T, candidate int, whileBlocked func(writer *sql.Conn)) error {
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
	whileBlocked(writer)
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
