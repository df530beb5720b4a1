// Package database is the contract between the member phases and a database.
// Each database is a package below this one.
//
// Every method that acts is called again and again until it returns nil, by a
// controller that may be killed between any two instructions and may lose any
// reply. So each one observes before it acts, and none blocks for long: it
// returns a *Problem that says what it waits for.
package database

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

// Driver opens one kind of database.
type Driver interface {
	// Handles reports whether the spec is meant for this driver.
	Handles(spec *v1alpha1.DatabaseClusterSpec) bool

	// Open reads what it needs from the namespace, and dials nothing yet.
	Open(ctx context.Context, cluster *v1alpha1.DatabaseCluster, members []Member, ns Namespace) (Database, error)
}

// Namespace is all that a driver may know of the DatabaseCluster's namespace.
type Namespace interface {
	// Secret returns a Secret's data, having checked that the keys are in it.
	Secret(ctx context.Context, name v1alpha1.ObjectName, keys ...string) (map[string][]byte, error)

	// Endpoint returns the address of a ready pod that the Service selects.
	Endpoint(ctx context.Context, service string) (string, error)
}

// Database is one cluster, with the members that it was opened for. It is not
// for concurrent use.
type Database interface {
	// Conventions says how this database's members are labelled.
	Conventions() Conventions

	// Observe returns the state of every member, by name. A member that does
	// not answer affects only its own state.
	Observe(ctx context.Context) map[string]State

	// CheckUpgrade says whether a member may go from a version to an image tag now.
	CheckUpgrade(ctx context.Context, m Member, version, tag string) error

	// CheckLeave says whether a member may leave now.
	CheckLeave(ctx context.Context, m Member) error

	// Quiesce makes a member safe to stop. It refuses a primary, unless that is the only member.
	Quiesce(ctx context.Context, m Member) error

	// Admit joins a new, restarted or quiesced member to the cluster.
	// Observe reports when it has caught up.
	Admit(ctx context.Context, m Member) error

	// Leave takes a member out of the cluster for good. With dead set, one that
	// does not answer is removed without its help.
	Leave(ctx context.Context, m Member, dead bool) error

	// Forget drops what is remembered of a member that no longer runs.
	Forget(ctx context.Context, m Member) error

	// Close ends its connections.
	Close()
}

// Snapshotter is a Database whose members can keep a copy of their data.
type Snapshotter interface {
	Snapshot(ctx context.Context, m Member, tag string) error
	DeleteSnapshot(ctx context.Context, m Member, tag string) error
}

// Switcher is a Database with one primary. A switchover is Fence, Promote and
// Repoint; or Fence, Unfence and Repoint, to abandon it.
type Switcher interface {
	// Register makes a member known to the tool that monitors the cluster, if there is one.
	Register(ctx context.Context, m Member) error

	// Fence stops the writes on "from". It returns nil once promoting "to" would lose no write.
	Fence(ctx context.Context, from, to Member) error

	// Promote makes "to" the primary. Once it has been called, "from" must stay
	// fenced, unless it returns the reason SwitchoverAborted: that proves that
	// "to" never took a write.
	Promote(ctx context.Context, from, to Member) error

	// Unfence lets a member take writes, unless it follows a source or another
	// member takes them.
	Unfence(ctx context.Context, m Member) error

	// Repoint makes every other member follow the primary.
	Repoint(ctx context.Context, primary Member) error
}

// SwitchoverChecker is a Switcher that can find out beforehand whether a switchover would work.
type SwitchoverChecker interface {
	// CheckSwitchover changes nothing. It runs before each fence, and each time that status is refreshed.
	// The warning, if there is one, names something that the switchover will not do.
	CheckSwitchover(ctx context.Context, from, to Member) (warning string, err error)
}

// SwitchoverVerifier is a Switcher that can compare the transactions of its servers.
type SwitchoverVerifier interface {
	// VerifySwitchover reads the servers now, and changes nothing. It returns nil if "to" is the only member
	// that takes writes, and has every transaction of "from". A final Problem says that waiting cannot help.
	VerifySwitchover(ctx context.Context, from, to Member) error
}

// SwitchoverResumer is a Switcher that can tell from its servers how far a switchover has come. Its Promote
// is called directly after its Fence, so that the pause in writes includes no call to the API server.
type SwitchoverResumer interface {
	// MayBePromoted reports whether an interrupted switchover may already have promoted "to". It changes nothing.
	// If it returns true, Promote is called next. If it returns false, the switchover starts over and may be abandoned,
	// so "from" must have every acknowledged write. It returns an error while neither answer is safe.
	MayBePromoted(ctx context.Context, from, to Member) (bool, error)
}

// Member is one server.
type Member struct {
	// Name is the pod's.
	Name string
	// Address is the pod's IP, or empty if it has none. Drivers connect to no other address.
	Address string
	// Host is the name that outlives the pod: POD.SERVICE.NAMESPACE.
	Host string
	// ID is the last State.ID that was saved, if any.
	ID string
}

// Others returns the members without m.
func Others(members []Member, m Member) []Member {
	return slices.DeleteFunc(slices.Clone(members), func(other Member) bool { return other.Name == m.Name })
}

// State is what a member and its peers report about it.
type State struct {
	// Answers is set if the server was reached.
	Answers bool
	// ID and Version are empty if unknown.
	ID, Version string
	// Primary is set on a member that takes writes and follows no other.
	Primary bool
	// Problem is why the member does not serve. It is nil on a healthy one.
	Problem *Problem
	// Unfit is why a healthy member must not become the primary.
	Unfit *Problem
}

// Conventions are the labels and fields that a database's own tools rely on.
type Conventions struct {
	// Role is the pod label that Services select on. Its key may be empty.
	Role v1alpha1.RoleLabel
	// Maintenance is a label of the member's own Service that keeps liveness
	// probes from killing it while it is quiesced.
	Maintenance string
	// Decommissioned is a label of that Service: "false" while the member
	// leaves, and then "true".
	Decommissioned string
	// Operators says, by the kind that owns a StatefulSet, what to edit instead.
	Operators map[string]OperatorFields
}

// OperatorFields are the fields of another operator's resource.
type OperatorFields struct {
	Replicas, Image string
}

// Problem is why something is not done. Its message is shown in status, so it
// contains no credential and no text from a server.
type Problem struct {
	Reason  v1alpha1.Reason
	Message string
	// Member, if set, is the member that it is about.
	Member string
	// Final is set when asking again cannot help.
	Final bool
}

func (p *Problem) Error() string { return p.Message }

// ErrNeedsRestart says that a member can go on only in a new process.
var ErrNeedsRestart = errors.New("the member must be restarted")

// Wait returns a Problem that may go away, so the caller tries again.
func Wait(reason v1alpha1.Reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Refuse returns a Problem that is final.
func Refuse(reason v1alpha1.Reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...), Final: true}
}

// AsProblem returns the Problem in an error, or else makes one of its text.
func AsProblem(err error) *Problem {
	if problem, ok := errors.AsType[*Problem](err); ok || err == nil {
		return problem
	}
	return Wait(v1alpha1.ReasonMemberError, "%v", err)
}

// Is reports whether an error is a Problem with that reason.
func Is(err error, reason v1alpha1.Reason) bool {
	problem, ok := errors.AsType[*Problem](err)
	return ok && problem.Reason == reason
}
