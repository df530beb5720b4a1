// Package replication has the rules that the mysql and orchestrator drivers share:
// which member is the primary, which replicas are healthy, and which upgrades are safe.
package replication

import (
	"context"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/drivers/database/internal/dial"
)

// Server is what was read of one member. With Err set, the rest is not known.
type Server struct {
	Name        string
	Err         error
	ID, Version string
	ReadOnly    bool
	// Executed is its gtid_executed.
	Executed string
	// Source is nil on a server that follows none.
	Source *Source
}

// Source is how a replica follows its source.
type Source struct {
	// Member is the name of the source, or empty if that is not known to be a member.
	Member  string
	Running bool
	Errno   int
	// Lag and Delay are in seconds. Lag is negative when unknown.
	Lag, Delay int
}

// Primary reports whether the server takes writes, and follows no source.
func (s Server) Primary() bool { return s.Err == nil && s.Source == nil && !s.ReadOnly }

func primaries(servers []Server) []string {
	return lo.FilterMap(servers, func(s Server, _ int) (string, bool) { return s.Name, s.Primary() })
}

// States returns each member's state.
func (r Rules) States(servers []Server) map[string]database.State {
	writable := primaries(servers)
	anyUnreachable := slices.ContainsFunc(servers, func(s Server) bool { return s.Err != nil })
	states := make(map[string]database.State, len(servers))
	for _, s := range servers {
		if s.Err != nil {
			states[s.Name] = database.State{Problem: database.AsProblem(s.Err)}
			continue
		}
		state := database.State{Answers: true, ID: dial.Identifier(s.ID), Version: dial.Identifier(s.Version), Primary: s.Primary()}
		switch {
		case state.Primary && len(writable) > 1:
			state.Problem = severalPrimaries(writable)
		case state.Primary:
		case !s.ReadOnly:
			state.Problem = database.Wait(v1alpha1.ReasonSeveralPrimaries, "%s is a replica, but is not read-only", s.Name)
		case s.Source == nil && len(writable) == 0:
			state.Problem = database.Wait(v1alpha1.ReasonNoPrimary, "%s is read-only and has no replication source, and no member takes writes", s.Name)
		default:
			state.Problem = r.replicaProblem(s, writable, anyUnreachable)
		}
		if state.Problem == nil && s.Source != nil && s.Source.Delay > 0 {
			state.Unfit = database.Wait(v1alpha1.ReasonReplicationLag, "%s is a delayed replica", s.Name)
		}
		states[s.Name] = state
	}
	return states
}

func (r Rules) replicaProblem(s Server, writable []string, anyUnreachable bool) *database.Problem {
	source := s.Source
	switch {
	case source == nil:
		return database.Wait(v1alpha1.ReasonReplicationStopped, "%s has no replication source", s.Name)
	case !source.Running && source.Errno > 0:
		return database.Wait(v1alpha1.ReasonReplicationStopped, "replication on %s has stopped with error %d; see SHOW REPLICA STATUS there", s.Name, source.Errno)
	case !source.Running:
		return database.Wait(v1alpha1.ReasonReplicationStopped, "replication on %s is not running", s.Name)
	case len(writable) == 0 && (anyUnreachable || source.Member != ""):
		// The primary is at fault, and its own state says so.
	case !slices.Contains(writable, source.Member):
		return database.Wait(v1alpha1.ReasonReplicationStopped, "%s does not replicate from the primary", s.Name)
	}
	switch {
	case source.Lag < 0:
		return database.Wait(v1alpha1.ReasonReplicationLag, "the replication lag of %s is unknown", s.Name)
	case source.Lag-source.Delay >= int(r.Spec.MaxLagSeconds):
		return database.Wait(v1alpha1.ReasonReplicationLag, "%s is %d s or more behind the primary (spec.mysql.maxLagSeconds)", s.Name, r.Spec.MaxLagSeconds)
	}
	return nil
}

// SourceFor returns the primary that a member should follow. That is the member
// itself if it is the only one to take writes.
func SourceFor(member string, servers []Server) (string, error) {
	writable := primaries(servers)
	followed := false
	for _, s := range servers {
		if s.Name == member && s.Err != nil {
			return "", s.Err
		}
		followed = followed || s.Source != nil && s.Source.Member == member
	}
	// A new server boots writable unless told otherwise. One that has replicas
	// is not new, and then a person must decide which is the real primary.
	if len(writable) == 2 && !followed {
		writable = slices.DeleteFunc(writable, func(name string) bool { return name == member })
	}
	switch len(writable) {
	case 0:
		return "", database.Wait(v1alpha1.ReasonNoPrimary, "there is no primary for %s to replicate from", member)
	case 1:
		return writable[0], nil
	}
	return "", severalPrimaries(writable)
}

// CheckUnfence says whether a member may take writes.
func CheckUnfence(member string, servers []Server) error {
	for _, s := range servers {
		switch {
		case s.Name == member && s.Err != nil:
			return s.Err
		case s.Name == member && s.Source != nil:
			return database.Wait(v1alpha1.ReasonSeveralPrimaries, "%s stays read-only: it has become a replica", member)
		case s.Name != member && s.Err == nil && !s.ReadOnly:
			return database.Wait(v1alpha1.ReasonSeveralPrimaries, "%s stays read-only: %s takes writes", member, s.Name)
		}
	}
	return nil
}

func severalPrimaries(writable []string) *database.Problem {
	return database.Wait(v1alpha1.ReasonSeveralPrimaries, "%s all take writes", strings.Join(writable[:min(5, len(writable))], ", "))
}

// Errant is the problem of a member with transactions of its own.
func Errant(member string) *database.Problem {
	return database.Wait(v1alpha1.ReasonErrantTransactions, "%s has transactions that the rest of the cluster lacks", member)
}

// GroupMember is the problem of a server that runs Group Replication.
func GroupMember(member string) *database.Problem {
	return database.Refuse(v1alpha1.ReasonGroupReplication,
		"%s uses Group Replication, which elects its own primary, and nodeops does not manage that; delete this DatabaseCluster, and protect the group with a PodDisruptionBudget", member)
}

// StillPrimary is the refusal to stop a member that takes the writes.
func StillPrimary(member string) *database.Problem {
	return database.Refuse(v1alpha1.ReasonSwitchoverAborted, "%s has become the primary since the switchover", member)
}

// IgnoreIfDead ignores the error of an unreachable member, if dead is set.
func IgnoreIfDead(err error, dead bool) error {
	if dead && database.Is(err, v1alpha1.ReasonMemberUnreachable) {
		return nil
	}
	return err
}

// Rules are the parts of database.Database that need no connection.
type Rules struct {
	Spec *v1alpha1.MySQLSpec
}

// Conventions implements database.Database.
func (r Rules) Conventions() database.Conventions {
	return database.Conventions{
		Role: r.Spec.RoleLabel,
		Operators: map[string]database.OperatorFields{
			"MysqlCluster":       {Replicas: "spec.replicas", Image: "spec.image"},
			"MySQLCluster":       {Replicas: "spec.replicas", Image: "the image in spec.podTemplate"},
			"PerconaServerMySQL": {Replicas: "spec.mysql.size", Image: "spec.mysql.image"},
		},
	}
}

// CheckLeave implements database.Database. A replica has no data that the primary lacks.
func (Rules) CheckLeave(context.Context, database.Member) error { return nil }
