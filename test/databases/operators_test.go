package databases_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/testenv/mysqld"
	"github.com/nodeops-dev/nodeops/internal/testenv/programs"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandboxdb"
	"github.com/nodeops-dev/nodeops/internal/testenv/tier"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

// sharedHost initialises one data directory for all the tests that use operatedMySQL.
var sharedHost struct {
	sync.Mutex
	*mysqld.Host
	users int
}

func useSharedHost(t *testing.T) *mysqld.Host {
	sharedHost.Lock()
	defer sharedHost.Unlock()
	if sharedHost.users == 0 {
		var err error
		if sharedHost.Host, err = mysqld.NewHost(context.Background()); err != nil {
			programs.SkipOrFail(t, err)
		}
	}
	sharedHost.users++
	t.Cleanup(func() {
		sharedHost.Lock()
		defer sharedHost.Unlock()
		if sharedHost.users--; sharedHost.users == 0 {
			sharedHost.Close()
		}
	})
	return sharedHost.Host
}

var changingStatement = regexp.MustCompile(`^(SET (PERSIST|GLOBAL)|STOP|START|RESET|CHANGE|FLUSH|ALTER)`)

// operatedMySQL is real servers, and a count of the statements by which the controller has changed them.
type operatedMySQL struct {
	realMySQL
	changes atomic.Int32
	// beforeUnfence, if set, runs once, before the controller makes a server writable.
	beforeUnfence atomic.Pointer[func()]
}

func newOperatedMySQL(t *testing.T, replicas int32, edits ...edit) *operatedMySQL {
	tier.Slow(t)
	t.Parallel()
	m, host := &operatedMySQL{}, useSharedHost(t)
	f, options := newFixture(t, edits...)
	options.Replicas, options.Version = replicas, mysqld.Version80
	options.Tap = func(statement string) (bool, func()) {
		if changingStatement.MatchString(statement) {
			m.changes.Add(1)
		}
		if statement == "SET GLOBAL read_only = OFF" {
			if run := m.beforeUnfence.Swap(nil); run != nil {
				(*run)()
			}
		}
		return true, nil
	}
	var err error
	m.fixture = f
	m.mysql, err = sandboxdb.InstallMySQL(t.Context(), f.Cluster, host, options)
	f.Must(err)
	return m
}

func (m *operatedMySQL) startWriters() {
	m.useDatabase(m.mysql.Database, m.mysql.Remove)
	m.writers = mysqld.StartWriters(m.mysql.Servers, 100*time.Millisecond)
	m.T.Cleanup(m.writers.Stop)
}

func (m *operatedMySQL) switchoverBlocked() any {
	return condition(m.dbc().Status.Conditions, v1alpha1.ConditionSwitchoverBlocked)
}

// lookNow spares the wait for the next poll of the servers.
func (m *operatedMySQL) lookNow() {
	m.Patch(m.dbc(), fmt.Sprintf(`{"metadata": {"labels": {"look": "%d"}}}`, time.Now().UnixNano()))
}

func (m *operatedMySQL) addService(name, key, value string) *corev1.Service {
	service := &corev1.Service{ObjectMeta: m.mysql.Meta(name), Spec: corev1.ServiceSpec{
		ClusterIP: corev1.ClusterIPNone, Selector: map[string]string{sandbox.AppLabel: sandboxdb.Name, key: value},
	}}
	m.Make(service)
	return service
}

// wantDrainRefused fails the test unless status predicts the refusal, and the drain of db-0's node then touches nothing.
func (m *operatedMySQL) wantDrainRefused(reason v1alpha1.Reason, words ...string) {
	m.T.Helper()
	m.lookNow()
	m.awaitText(m.switchoverBlocked, append(words, "True "+string(reason))...)
	node, unchanged, changes := m.nodeOf("db-0"), m.unchanged(), m.changes.Load()
	op := m.drain(node)
	m.fails(op, reason, words...)
	m.want("the phase that failed", op.Status.Cause.Phase, "Validating")
	m.Must(rig.CheckUnmarked(m.GetNode(node)))
	unchanged()
	m.want("the statements that changed a server", m.changes.Load()-changes, "0")
}

// wantWritesOn waits until that member takes the writes, and every server has all that were acknowledged.
func (m *operatedMySQL) wantWritesOn(member string) {
	m.T.Helper()
	before := m.writers.Acknowledged()
	sandbox.Eventually(m.T, func() error {
		if !m.mysql.Server(member).TakesWrites(m.T.Context()) || m.writers.Acknowledged() == before {
			return errors.New(member + " takes no writes")
		}
		return m.writers.Verify(m.T.Context())
	})
}

// Bitnami's chart has a StatefulSet for each role, and its write Service selects on a label of the primary's StatefulSet.
func TestBitnamisLayout(t *testing.T) {
	const component, secondary = "app.kubernetes.io/component", "db-secondary-0"
	m := newOperatedMySQL(t, 1, func(dbc *v1alpha1.DatabaseCluster, set *appsv1.StatefulSet) {
		dbc.Spec.StatefulSets, dbc.Spec.Layouts = append(dbc.Spec.StatefulSets, "db-secondary"), nil
		set.Spec.Selector.MatchLabels[component], set.Spec.Template.Labels[component] = "primary", "primary"
	})
	set := &appsv1.StatefulSet{ObjectMeta: m.mysql.Meta("db-secondary"), Spec: m.set().Spec}
	set.Spec.Selector.MatchLabels[component], set.Spec.Template.Labels[component] = "secondary", "secondary"
	m.Make(set)
	write := m.addService("mysql-primary", component, "primary")
	m.awaitText(func() any { return len(m.mysql.Servers()) }, "2")
	m.Must(m.mysql.Server(secondary).Follow(t.Context(), m.mysql.Server("db-0")))
	m.startWriters()
	m.awaitText(m.roles, "[primary]")

	m.wantDrainRefused(v1alpha1.ReasonServiceNotMovable, "Service mysql-primary", component+"=primary")
	m.wantWritesOn("db-0")

	// With the remedy that the message names, only a bad replication password is in the way.
	m.Patch(write, fmt.Sprintf(`{"spec": {"selector": {%q: null, "role": "primary"}}}`, component))
	secret := get[corev1.Secret](m.fixture, sandboxdb.Name)
	m.Patch(secret, `{"stringData": {"replicationPassword": "wrong-s3cret"}}`)
	m.wantDrainRefused(v1alpha1.ReasonReplicationLoginFailed, "Secret db")
	m.Patch(secret, fmt.Sprintf(`{"stringData": {"replicationPassword": %q}}`, mysqld.ReplicationPassword))

	m.succeeds(m.drain(m.nodeOf("db-0")))
	m.want("the roles", []string{m.pod("db-0").Labels["role"], m.pod(secondary).Labels["role"]}, "[replica primary]")
	m.wantWritesOn(secondary)
	m.awaitText(m.switchoverBlocked, "False CandidateReady: db-0 could become the primary")
}

// A write that reaches only the old primary fails the switchover, and nothing but a repair releases that server.
func TestASwitchoverThatLeavesAWriteBehind(t *testing.T) {
	m := newOperatedMySQL(t, 2)
	f := m.fixture
	f.useDatabase(m.mysql.Database, m.mysql.Remove)
	old, promoted, pod := m.mysql.Server("db-0"), m.mysql.Server("db-1"), m.pod("db-0")
	m.beforeUnfence.Store(new(func() {
		if err := old.Exec(t.Context(), "SET GLOBAL read_only = OFF", "INSERT INTO shop.orders VALUES (-1)"); err != nil {
			t.Error(err)
		}
	}))
	f.fails(f.drain(pod.Spec.NodeName), v1alpha1.ReasonSwitchoverUnverified, "db-0 may have the only copy", "db-0 has transactions that db-1 lacks")
	f.Must(f.CheckNotEvicted(pod))
	f.want("whether the old primary takes writes", old.TakesWrites(t.Context()), "false")
	f.awaitText(f.metrics, `nodeops_database_switchover_unverified{database="db",database_namespace="`+f.Name+`",member="db-0"} 1`,
		`nodeops_database_writable_members{database="db",database_namespace="`+f.Name+`"} 1`, `nodeops_target_held{cause="Failed"`)
	f.fails(f.operateOnMember("db-0", v1alpha1.Cycle), v1alpha1.ReasonSwitchoverUnverified, "only copy")
	f.fails(f.operateOnMember("db-0", v1alpha1.Join), v1alpha1.ReasonSwitchoverUnverified, "keeps its hold")

	// The runbook's repair: apply the write on the new primary, under its own GTID.
	missing := promoted.Value(t.Context(), fmt.Sprintf("SELECT GTID_SUBTRACT('%s', @@global.gtid_executed)", old.Value(t.Context(), "SELECT @@global.gtid_executed")))
	conn, err := promoted.DB.Conn(t.Context())
	f.Must(err)
	for _, statement := range []string{"SET GTID_NEXT = '" + missing + "'", "INSERT INTO shop.orders VALUES (-1)", "SET GTID_NEXT = AUTOMATIC"} {
		_, err := conn.ExecContext(t.Context(), statement)
		f.Must(err)
	}
	f.Must(conn.Close())
	f.succeeds(f.operateOnMember("db-0", v1alpha1.Join))
	f.Must(f.db.AwaitHealthy(t.Context()))
	f.wantUnmarked()

	f.Must(promoted.Exec(t.Context(), "SET GLOBAL super_read_only = ON"))
	m.lookNow()
	f.awaitText(f.health, "False NoPrimary: no server takes writes")
	f.awaitText(f.metrics, `nodeops_database_writable_members{database="db",database_namespace="`+f.Name+`"} 0`)
}
