package mysql_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/drivers/database/internal/drivertest"
	"github.com/nodeops-dev/nodeops/drivers/database/mysql"
	"github.com/nodeops-dev/nodeops/internal/testenv/mysqld"
	"github.com/nodeops-dev/nodeops/internal/testenv/process"
	"github.com/nodeops-dev/nodeops/internal/testenv/programs"
	"github.com/nodeops-dev/nodeops/internal/testenv/tier"
)

// check asks whether member 0 could hand over to member 1, with that replication user.
func (f *fixture) check(t *testing.T, user, password string, risks v1alpha1.AcceptedRisks) (warning string, err error) {
	secret := mysqld.Credentials()
	secret["replicationUsername"], secret["replicationPassword"] = []byte(user), []byte(password)
	spec := v1alpha1.DatabaseClusterSpec{MySQL: &v1alpha1.MySQLSpec{CredentialsSecretName: "orders-admin", Port: int32(f.port), AcceptRisks: risks}}
	return drivertest.Open(t, mysql.Driver{}, spec, f.members, secret).(switcher).CheckSwitchover(t.Context(), f.members[0], f.members[1])
}

// awaitValue waits until a query on a member gives that value.
func (f *fixture) awaitValue(t *testing.T, i int, query, want string) {
	t.Helper()
	drivertest.Until(t, "done", func() error {
		if got := f.servers[i].Value(t.Context(), query); got != want {
			return fmt.Errorf("on member %d, %s gives %q, want %q", i, query, got, want)
		}
		return nil
	})
}

func (f *fixture) replicationUser(t *testing.T) {
	accepted := v1alpha1.AcceptedRisks{ReplicationLoginFailed: true}
	for _, row := range []struct {
		user, password string
		risks          v1alpha1.AcceptedRisks
		want           string
		words          []string
	}{
		{user: mysqld.ReplicationUser, password: mysqld.ReplicationPassword, want: "done"},
		{user: mysqld.ReplicationUser, password: "wr0ng", want: "ReplicationLoginFailed!", words: []string{"1045", "orders-1", "Secret orders-admin"}},
		{user: mysqld.ReplicationUser, password: "wr0ng", risks: accepted, want: "done"},
		{user: mysqld.WeakUser, password: mysqld.Password, want: "ReplicationLoginFailed!", words: []string{"REPLICATION SLAVE"}},
		{user: mysqld.ReplicationUser, password: strings.Repeat("x", 33), risks: accepted, want: "ReplicationLoginFailed!", words: []string{"32 bytes"}},
	} {
		_, err := f.check(t, row.user, row.password, row.risks)
		drivertest.Want(t, err, row.want, row.words...)
	}
}

func (f *fixture) scheduledEvents(t *testing.T) {
	ctx := t.Context()
	check := func(risks v1alpha1.AcceptedRisks) (string, error) {
		return f.check(t, mysqld.ReplicationUser, mysqld.ReplicationPassword, risks)
	}
	must(t, f.servers[0].Exec(ctx, "CREATE TABLE shop.ticks (server_id INT)",
		"CREATE EVENT shop.`a``tick?` ON SCHEDULE EVERY 1 SECOND DO INSERT INTO shop.ticks VALUES (@@server_id)",
		"CREATE EVENT shop.paused ON SCHEDULE EVERY 1 SECOND DISABLE DO DELETE FROM shop.ticks"))
	if warning, err := check(v1alpha1.AcceptedRisks{}); err != nil || !strings.Contains(warning, "EVENT privilege") {
		t.Fatalf("without the privilege: %q, %v", warning, err)
	}
	must(t, f.servers[0].Exec(ctx, "GRANT EVENT ON *.* TO nodeops"))
	drivertest.Until(t, "EventsNotMovable!", func() error { _, err := check(v1alpha1.AcceptedRisks{}); return err })
	_, err := check(v1alpha1.AcceptedRisks{EventsNotMovable: true})
	must(t, errors.Join(err, f.servers[0].Exec(ctx, "GRANT SET_ANY_DEFINER, SYSTEM_USER ON *.* TO nodeops")))
	if warning, err := check(v1alpha1.AcceptedRisks{}); err != nil || warning != "" {
		t.Fatalf("with the privileges: %q, %v", warning, err)
	}

	const enabled = "SELECT COALESCE(GROUP_CONCAT(EVENT_NAME, ' ', DEFINER), 'none') FROM information_schema.EVENTS WHERE STATUS = 'ENABLED'"
	must(t, f.servers[1].Exec(ctx, "SET GLOBAL event_scheduler = OFF"))
	for _, move := range [][2]int{{0, 1}, {1, 0}} {
		must(t, f.servers[move[0]].Exec(ctx, "DELETE FROM shop.ticks"))
		f.handOver(t, move[0], move[1])
		f.awaitValue(t, move[1], enabled, "a`tick? admin@%")
		f.awaitValue(t, move[1], "SELECT COUNT(*) > 0 FROM shop.ticks WHERE server_id = @@server_id", "1")
		f.awaitValue(t, move[0], enabled, "none")
	}
	must(t, f.servers[0].Exec(ctx, "DROP EVENT shop.`a``tick?`", "DROP EVENT shop.paused"))
}

func (f *fixture) semiSync(t *testing.T) {
	ctx := t.Context()
	for _, replica := range f.servers[1:] {
		must(t, replica.Exec(ctx, "SET GLOBAL rpl_semi_sync_replica_enabled = ON", "STOP REPLICA IO_THREAD", "START REPLICA IO_THREAD"))
	}
	// With this timeout, an applier that waits, or a replica that does not acknowledge, stops the test.
	must(t, f.servers[0].Exec(ctx, "SET GLOBAL rpl_semi_sync_source_timeout = 3600000, rpl_semi_sync_source_wait_for_replica_count = 2",
		"SET GLOBAL rpl_semi_sync_source_enabled = ON"))
	wantSemiSync := func(primary int) {
		t.Helper()
		f.awaitValue(t, primary, "SELECT CONCAT_WS(' ', @@rpl_semi_sync_source_enabled, @@rpl_semi_sync_source_timeout, @@rpl_semi_sync_source_wait_for_replica_count)", "1 3600000 2")
		var name, unacknowledged string
		must(t, f.servers[primary].DB.QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE 'Rpl_semi_sync_source_no_tx'").Scan(&name, &unacknowledged))
		if unacknowledged != "0" {
			t.Errorf("%s writes on member %d were asynchronous", unacknowledged, primary)
		}
	}
	f.handOver(t, 0, 1)
	wantSemiSync(1)

	// The way back has a gap between the fence and the promotion, in which the candidate lost its setting.
	db := f.open(t)
	drivertest.Until(t, "done", func() error { return db.Fence(ctx, f.members[1], f.members[0]) })
	db.Close()
	must(t, f.servers[0].Exec(ctx, "SET GLOBAL rpl_semi_sync_source_enabled = OFF"))
	drivertest.Until(t, "done", func() error { return f.open(t).Promote(ctx, f.members[1], f.members[0]) })
	drivertest.Until(t, "done", func() error { return f.open(t).Repoint(ctx, f.members[0]) })
	f.awaitHealthy(t, 0)
	wantSemiSync(0)
	must(t, f.servers[0].Exec(ctx, "SET PERSIST rpl_semi_sync_source_enabled = OFF"))
}

// restartedNewPrimary shows that a promoted server starts as its options say, and that Repoint then lets it write again.
func (f *fixture) restartedNewPrimary(t *testing.T) {
	ctx := t.Context()
	f.handOver(t, 0, 1)
	f.handOver(t, 1, 0)
	for _, writable := range []bool{true, false} {
		f.servers[0].Stop()
		must(t, f.boot(ctx, 0, writable))
		if f.servers[0].TakesWrites(ctx) != writable {
			t.Fatalf("a persisted setting beats --super-read-only=%t", !writable)
		}
	}
	drivertest.Want(t, f.open(t).VerifySwitchover(ctx, f.members[1], f.members[0]), "NoPrimary", "no server takes writes")
	drivertest.Until(t, "done", func() error { return f.open(t).Repoint(ctx, f.members[0]) })
}

func (f *fixture) lostWrite(t *testing.T) {
	ctx, db := t.Context(), f.open(t)
	drivertest.Until(t, "done", func() error { return db.Fence(ctx, f.members[0], f.members[1]) })
	must(t, db.Promote(ctx, f.members[0], f.members[1]))
	// This writes a transaction even on a fenced server, so the writers see no second primary.
	must(t, f.servers[0].Exec(ctx, "FLUSH PRIVILEGES"))
	drivertest.Want(t, db.Repoint(ctx, f.members[1]), "ErrantTransactions", "orders-0")
	drivertest.Want(t, db.VerifySwitchover(ctx, f.members[0], f.members[1]), "ErrantTransactions!", "orders-0 has transactions that orders-1 lacks")
	drivertest.Want(t, drivertest.ProblemOf(ctx, db, f.members[0]), "ReplicationStopped", "has no replication source")

	// The runbook's remedy for a transaction that changed no data.
	missing := f.servers[1].Value(ctx, fmt.Sprintf("SELECT GTID_SUBTRACT('%s', @@global.gtid_executed)", f.servers[0].Value(ctx, "SELECT @@global.gtid_executed")))
	conn, err := f.servers[1].DB.Conn(ctx)
	must(t, err)
	for _, statement := range []string{"SET GTID_NEXT = '" + missing + "'", "BEGIN", "COMMIT", "SET GTID_NEXT = AUTOMATIC"} {
		_, err := conn.ExecContext(ctx, statement)
		must(t, err)
	}
	must(t, errors.Join(conn.Close(), db.VerifySwitchover(ctx, f.members[0], f.members[1]), db.Admit(ctx, f.members[0])))
	f.awaitHealthy(t, 1)
	f.handOver(t, 1, 0)
}

func TestAMemberOfAGroupIsRecognised(t *testing.T) {
	tier.Slow(t)
	t.Parallel()
	host, err := mysqld.NewHost(t.Context())
	if err != nil {
		programs.SkipOrFail(t, err)
	}
	t.Cleanup(host.Close)
	f := &fixture{host: host, servers: make([]*mysqld.Server, 1), members: []database.Member{{Name: "group-0", Address: "127.0.8.9"}}, plugins: []string{"group_replication"}}
	f.port, err = process.FreePort()
	must(t, errors.Join(err, f.boot(t.Context(), 0, true)))
	t.Cleanup(f.servers[0].Kill)
	f.until(t, "done", 0)
	// The group is not started, because it would listen on every address.
	must(t, f.servers[0].Exec(t.Context(), "SET GLOBAL group_replication_group_name = UUID()"))
	drivertest.Want(t, drivertest.ProblemOf(t.Context(), f.open(t), f.members[0]), "GroupReplication!", "group-0")
}
