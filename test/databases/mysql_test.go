package databases_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/testenv/mysqld"
	"github.com/nodeops-dev/nodeops/internal/testenv/programs"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandboxdb"
	"github.com/nodeops-dev/nodeops/internal/testenv/tier"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

// realMySQL is three real servers under writers.
type realMySQL struct {
	*fixture
	mysql         *sandboxdb.MySQL
	writers       *mysqld.Writers
	statementTrap statementTrap
}

// TestRealMySQL runs its parts in order on one database, since servers are slow to start. After each part,
// every server has every acknowledged write, and no two were ever writable.
func TestRealMySQL(t *testing.T) {
	tier.Slow(t)
	host, err := mysqld.NewHost(t.Context())
	if err != nil {
		programs.SkipOrFail(t, err)
	}
	t.Cleanup(host.Close)
	m := &realMySQL{}
	f, options := newFixture(t, deleteOnScale)
	options.Plugins = []string{"semisync_master", "semisync_slave"} // The driver's own test has the newer plugins.
	options.Version, options.Tap = mysqld.Version80, m.statementTrap.tap
	m.mysql, err = sandboxdb.InstallMySQL(t.Context(), f.Cluster, host, options)
	f.Must(err)
	m.fixture = f
	f.useDatabase(m.mysql.Database, m.mysql.Remove)
	m.writers = mysqld.StartWriters(m.mysql.Servers, 40*time.Millisecond)
	t.Cleanup(m.writers.Stop)

	part := func(name string, run func()) {
		passed := t.Run(name, func(sub *testing.T) {
			f.T = sub
			defer func() { f.T = t }()
			run()
			m.awaitConsistent()
		})
		if !passed {
			t.FailNow()
		}
	}
	// The controller is shared, so the other tests begin only after these two parts.
	part("controller killed at each step of the switchover", m.killAtEachStep)
	part("primary that stops answering while no controller runs", m.loseThePrimaryBeforeTheFence)
	t.Parallel()
	part("wrong password", m.wrongPassword)
	part("switchover that cannot fence", m.blockedFence)
	part("node drain under the primary", m.drainPrimaryNode)
	part("layout migration", m.migrate)
	part("rolling upgrade from 8.0 to 8.4", m.upgrade)
	part("decommission of the primary", m.decommission)
	t.Logf("%d writes were acknowledged, and none lost", m.writers.Acknowledged())
}

// awaitConsistent waits until the database is healthy, takes writes on the labelled primary, and has lost none.
func (m *realMySQL) awaitConsistent() {
	m.T.Helper()
	before := m.writers.Acknowledged()
	m.Must(m.db.AwaitHealthy(m.T.Context()))
	sandbox.Eventually(m.T, func() error {
		for ordinal := range *m.set().Spec.Replicas {
			name := sandboxdb.Member(ordinal)
			server, role := m.mysql.Server(name), m.pod(name).Labels["role"]
			if server == nil || role != map[bool]string{true: "primary", false: "replica"}[server.TakesWrites(m.T.Context())] {
				return fmt.Errorf("%s is down, or has the wrong role %q", name, role)
			}
		}
		if m.writers.Acknowledged() == before {
			return errors.New("no write succeeds")
		}
		return m.writers.Verify(m.T.Context())
	})
	m.wantUnmarked()
}

func (m *realMySQL) primary() string {
	for ordinal := range *m.set().Spec.Replicas {
		if name := sandboxdb.Member(ordinal); m.mysql.Server(name).TakesWrites(m.T.Context()) {
			return name
		}
	}
	m.T.Fatal("no server takes writes")
	return ""
}

// statementTrap calls a function at one numbered moment of a switchover: before its first statement, after it,
// before its second, and so on.
type statementTrap struct {
	mu      sync.Mutex
	moments int
	at      int
	fire    func(moment string)
}

var switchoverStatement = regexp.MustCompile(`^(SET (PERSIST|GLOBAL)|STOP|START|RESET|CHANGE|SELECT (WAIT|@@global.gtid|GTID_SUBTRACT\(@@))\S* ?\S*`)

func (t *statementTrap) set(at int, fire func(moment string)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.moments, t.at, t.fire = 0, at, fire
}

func (t *statementTrap) tap(statement string) (pass bool, answered func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	name := switchoverStatement.FindString(statement)
	if name == "" || t.fire == nil {
		return true, nil
	}
	fire := t.fire
	switch t.moments += 2; t.at {
	case t.moments - 2:
		fire("before " + name)
		return false, nil
	case t.moments - 1:
		return true, func() { fire("after " + name) }
	}
	return true, nil
}

const (
	// switchoverMoments is two for each statement: 4 before the fence, 7 from the fence to the promotion, and 4 to repoint.
	switchoverMoments = 2 * 15
	beforeTheFence    = 2 * 4
)

// drainUntilKilled drains a member, and kills the controller at a moment of the switchover.
func (m *realMySQL) drainUntilKilled(member string, at int) (op *v1alpha1.NodeOperation, moment string) {
	killed, victim := make(chan string, 1), controller
	m.statementTrap.set(at, func(moment string) {
		victim.Kill()
		killed <- moment
	})
	op = m.operateOnMember(member, v1alpha1.Drain)
	select {
	case moment = <-killed:
	case <-time.After(sandbox.WaitTimeout):
		m.T.Fatalf("moment %d never came: %v", at, m.Is(op, "", "")())
	}
	m.statementTrap.set(0, nil)
	_, err := m.Status(op)
	m.Must(err)
	m.T.Logf("killed %s, with %s saved", moment, op.Status.Switchover.Step)
	return op, moment
}

func (m *realMySQL) killAtEachStep() {
	// The sample: before the fence, after it, after the detach, after the promotion, and amid the repointing.
	moments := []int{beforeTheFence, 9, 19, 21, 23}
	if tier.Full() {
		moments = nil
		for moment := range switchoverMoments {
			moments = append(moments, moment)
		}
	}
	for _, at := range moments {
		old := m.primary()
		op, moment := m.drainUntilKilled(old, at)

		// Every other time, a cancel comes too. It must wait for the switchover.
		end := v1alpha1.PhaseSucceeded
		if at%2 == 1 {
			end = v1alpha1.PhaseCancelled
			m.Patch(op, `{"spec": {"cancel": true}}`)
		}
		m.Must(startController(m.T.Context()))
		if m.Await(op, end, ""); end == v1alpha1.PhaseSucceeded {
			m.succeeds(m.operateOnMember(old, v1alpha1.Join))
		}
		if m.awaitConsistent(); m.primary() == old {
			m.T.Fatalf("killed %s, the primary stayed on %s", moment, old)
		}
	}
}

// loseThePrimaryBeforeTheFence shows that a saved Promoting is not taken for a fence. The primary comes back writable.
func (m *realMySQL) loseThePrimaryBeforeTheFence() {
	old, ctx := m.primary(), m.T.Context()
	op, moment := m.drainUntilKilled(old, beforeTheFence)
	m.want("the moment", moment, "before SET PERSIST super_read_only")
	candidate := m.mysql.Server(string(op.Status.Switchover.To))
	thaw := m.mysql.Server(old).Freeze()
	defer thaw()
	m.Must(startController(ctx))
	m.awaitText(func() any { status, _ := m.Status(op); return status.Message }, "no server takes writes", old)
	m.want("whether the candidate takes writes", candidate.TakesWrites(ctx), "false")
	thaw()
	m.succeeds(op)
	m.want("whether the candidate takes writes", candidate.TakesWrites(ctx), "true")
	m.succeeds(m.operateOnMember(old, v1alpha1.Join))
}

func (m *realMySQL) wrongPassword() {
	secret, old := get[corev1.Secret](m.fixture, sandboxdb.Name), m.primary()
	m.Patch(secret, `{"stringData": {"password": "wrong-s3cret"}}`)
	unchanged := m.unchanged()
	op := m.operateOnMember(old, v1alpha1.Cycle)
	// Whether it is admitted first depends on when the status is next refreshed.
	m.awaitText(func() any { status, _ := m.Status(op); return *status }, "CredentialsRefused", "Secret db")
	m.awaitText(m.health, "False CredentialsRefused", "Secret db")
	m.cancel(op)
	unchanged()
	m.want("the primary", m.primary(), old)
	m.Patch(secret, fmt.Sprintf(`{"stringData": {"password": %q}}`, mysqld.Password))
}

func (m *realMySQL) blockedFence() {
	old, ctx := m.primary(), m.T.Context()
	conn, err := m.mysql.Server(old).DB.Conn(ctx)
	m.Must(err)
	defer conn.Close()
	_, err = conn.ExecContext(ctx, "LOCK TABLES shop.orders WRITE")
	m.Must(err)
	node := m.nodeOf(old)
	m.fails(m.CreateOperation("{type: Drain, node: %s}", node), v1alpha1.ReasonFenceBlocked, "the primary stays on "+old)
	_, err = conn.ExecContext(ctx, "UNLOCK TABLES")
	m.Must(errors.Join(err, rig.CheckUnmarked(m.GetNode(node))))
	m.want("the primary", m.primary(), old)
}

func (m *realMySQL) drainPrimaryNode() {
	old, ctx := m.primary(), m.T.Context()
	node := m.nodeOf(old)
	for _, server := range m.mysql.Servers() {
		if server != m.mysql.Server(old) {
			m.Must(server.Exec(ctx, "SET GLOBAL rpl_semi_sync_slave_enabled = ON", "STOP REPLICA IO_THREAD", "START REPLICA IO_THREAD"))
		}
	}
	m.Must(m.mysql.Server(old).Exec(ctx, "SET GLOBAL rpl_semi_sync_master_timeout = 60000, rpl_semi_sync_master_enabled = ON",
		"GRANT EVENT, SET_USER_ID, SYSTEM_USER ON *.* TO nodeops", "CREATE EVENT shop.nightly ON SCHEDULE EVERY 1 DAY DO DO 1"))
	m.succeeds(m.CreateOperation("{type: Drain, node: %s}", node))
	// No wait here: the operation must have done the waiting.
	if pod := m.pod(old); m.primary() == old || pod.Spec.NodeName == node || pod.Labels["role"] != "replica" {
		m.T.Fatalf("%s is on %s as %q, and %s is the primary", old, pod.Spec.NodeName, pod.Labels["role"], m.primary())
	}
	primary := m.mysql.Server(m.primary())
	m.want("what the new primary has", primary.Value(ctx, `SELECT CONCAT_WS(' ', @@rpl_semi_sync_master_enabled, @@rpl_semi_sync_master_timeout, STATUS, DEFINER)
		FROM information_schema.EVENTS`), "1 60000 ENABLED admin@%")
	m.want("whether the old primary acknowledges writes after its restart", m.mysql.Server(old).Value(ctx, "SELECT @@rpl_semi_sync_slave_enabled"), "1")
	m.Must(primary.Exec(ctx, "DROP EVENT shop.nightly", "SET PERSIST rpl_semi_sync_master_enabled = OFF"))
	m.succeeds(m.CreateOperation("{type: Join, node: %s}", node))
}

// makePrimary makes a member the primary, by draining and returning the others.
func (m *realMySQL) makePrimary(member string) {
	m.T.Helper()
	if m.primary() == member {
		return
	}
	// A delayed replica is healthy, but no candidate.
	delay := func(seconds int) {
		for _, server := range m.mysql.Servers() {
			if server != m.mysql.Server(member) && !server.TakesWrites(m.T.Context()) {
				m.Must(server.Exec(m.T.Context(), "STOP REPLICA", fmt.Sprint("CHANGE REPLICATION SOURCE TO SOURCE_DELAY = ", seconds), "START REPLICA"))
			}
		}
	}
	old := m.primary()
	delay(1)
	m.succeeds(m.operateOnMember(old, v1alpha1.Drain))
	delay(0)
	m.succeeds(m.operateOnMember(old, v1alpha1.Join))
	m.want("the primary", m.primary(), member)
}

func (m *realMySQL) migrate() {
	m.makePrimary("db-1")
	before, keptClaims := m.set(), m.keepsClaims()
	op := m.operateOnMember("db-0", v1alpha1.Upgrade, "upgrade: {layout: 300}")
	m.succeeds(op)
	m.wantMigrated(before, op)
	m.want("the primary", m.primary(), "db-0")
	keptClaims()
}

func (m *realMySQL) upgrade() {
	request := m.requestOnDatabase(`{type: Upgrade, upgrade: {image: "mysql:8.4.2"}}`)
	// Each server rewrites its data dictionary, which takes minutes on a loaded machine.
	ctx, cancel := context.WithTimeout(m.T.Context(), 5*sandbox.WaitTimeout)
	defer cancel()
	mixed := false
	m.Must(sandbox.Await(ctx, func() error {
		mixed = mixed || len(m.dbc().Status.Racks[0].Versions) == 2
		return m.Is(request, v1alpha1.PhaseSucceeded, "")()
	}))
	m.want("both versions were shown", mixed, "true")
	m.awaitText(m.rackSummary, "3/3 [8.4.2]", "Upgrading=False")
	m.want("the order", m.order(request), "[db-2 db-1 db-0]")
	m.want("the strategy", m.set().Spec.UpdateStrategy.Type, "RollingUpdate")
	m.fails(m.operateOnMember("db-2", v1alpha1.Upgrade, `upgrade: {image: "mysql:8.0.33"}`), v1alpha1.ReasonVersionRefused, "cannot go back")
}

func (m *realMySQL) decommission() {
	m.makePrimary("db-2")
	keptClaims := m.keepsClaims()
	m.succeeds(m.operateOnMember("db-2", v1alpha1.Decommission))
	m.awaitText(m.rackSummary, "2/2")
	keptClaims()
}
