package mysql_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/drivers/database/internal/dial"
	"github.com/nodeops-dev/nodeops/drivers/database/internal/drivertest"
	"github.com/nodeops-dev/nodeops/drivers/database/mysql"
	"github.com/nodeops-dev/nodeops/internal/testenv/mysqld"
	"github.com/nodeops-dev/nodeops/internal/testenv/process"
	"github.com/nodeops-dev/nodeops/internal/testenv/programs"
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
