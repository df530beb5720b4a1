// Package mysql manages MySQL 8.0.26 and newer by SQL: one primary, and replicas
// that follow it by GTID.
package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"net"
	"strconv"
	"time"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/drivers/database/internal/dial"
	"github.com/nodeops-dev/nodeops/drivers/database/internal/replication"
)

// The keys of the credentials Secret.
const (
	keyUser            = "username"
	keyPassword        = "password"
	keyReplicaUser     = "replicationUsername"
	keyReplicaPassword = "replicationPassword"
)

const defaultTimeout = 5 * time.Second

// Driver opens the DatabaseClusters that have spec.mysql.credentialsSecretName.
type Driver struct {
	// Timeout bounds a read, the wait for the fence's lock and the wait for the
	// candidate. It is 5 s unless set, and counts in whole seconds.
	Timeout time.Duration
}

// Handles implements database.Driver.
func (Driver) Handles(spec *v1alpha1.DatabaseClusterSpec) bool {
	return spec.MySQL != nil && spec.MySQL.Orchestrator == nil
}

// Open implements database.Driver.
func (d Driver) Open(ctx context.Context, dbc *v1alpha1.DatabaseCluster, members []database.Member, ns database.Namespace) (database.Database, error) {
	spec := dbc.Spec.MySQL
	secret, err := ns.Secret(ctx, spec.CredentialsSecretName, keyUser, keyPassword, keyReplicaUser, keyReplicaPassword)
	if err != nil {
		return nil, err
	}
	c := &cluster{
		Rules:           replication.Rules{Spec: spec},
		members:         members,
		servers:         make(map[string]*server, len(members)),
		replicaUser:     string(secret[keyReplicaUser]),
		replicaPassword: string(secret[keyReplicaPassword]),
		requireTLS:      len(secret[dial.KeyCA]) > 0,
	}
	timeout := cmp.Or(d.Timeout, defaultTimeout)

	config := gomysql.NewConfig()
	config.User, config.Passwd = string(secret[keyUser]), string(secret[keyPassword])
	config.Logger = &gomysql.NopLogger{}
	// The server takes no placeholders in CHANGE REPLICATION SOURCE.
	config.InterpolateParams = true
	// By default a fence waits a year for a table lock, and all writes behind it.
	config.Params = map[string]string{"lock_wait_timeout": strconv.Itoa(int(timeout.Seconds()))}
	config.AllowFallbackToPlaintext = !c.requireTLS
	if config.TLS, err = dial.TLS(spec.CredentialsSecretName, secret[dial.KeyCA]); err != nil {
		return nil, err
	}

	// Replicas use TLS only if it is required, and the test of their login must do the same.
	c.replicaLogin = config.Clone()
	if c.replicaLogin.User, c.replicaLogin.Passwd = c.replicaUser, c.replicaPassword; !c.requireTLS {
		c.replicaLogin.TLS = nil
	}

	for _, m := range members {
		config.Addr = net.JoinHostPort(m.Address, strconv.Itoa(int(spec.Port)))
		connector, err := gomysql.NewConnector(config)
		if err != nil {
			c.Close()
			return nil, err
		}
		c.servers[m.Name] = &server{Member: m, db: sql.OpenDB(connector), timeout: timeout, secret: spec.CredentialsSecretName}
	}
	return c, nil
}

// cluster is one primary and its replicas.
type cluster struct {
	replication.Rules
	members []database.Member
	servers map[string]*server

	replicaUser, replicaPassword string
	requireTLS                   bool
	// replicaLogin is how to connect as the replication user. It has no address.
	replicaLogin *gomysql.Config

	// abandoning is set by Unfence. The Repoint that follows it has no promotion to finish.
	abandoning bool
	// readyCandidate is set by a Fence that succeeds, so that Promote need not repeat its work. Promote, Unfence and Repoint clear it.
	readyCandidate string
}

var (
	_ database.Switcher           = (*cluster)(nil)
	_ database.SwitchoverChecker  = (*cluster)(nil)
	_ database.SwitchoverResumer  = (*cluster)(nil)
	_ database.SwitchoverVerifier = (*cluster)(nil)
)

// Register and Forget have nothing to do: a primary keeps no list of its replicas.
func (*cluster) Register(context.Context, database.Member) error { return nil }
func (*cluster) Forget(context.Context, database.Member) error   { return nil }

func (c *cluster) Close() {
	for _, s := range c.servers {
		_ = s.db.Close()
	}
}
