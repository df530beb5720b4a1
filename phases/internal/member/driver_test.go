package member_test

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
)

// servers is a fake database.Driver. Its database has a primary, or takes snapshots if primary is empty.
type servers struct {
	primary string
	// problems has the reason of each member that does not serve.
	problems map[string]v1alpha1.Reason
	// errs has the answer to a call, such as "Quiesce db-1". Other calls succeed.
	errs map[string]error
	// calls are the calls that may change a server, without immediate repeats.
	calls []string
	// open counts the databases that were opened and not closed.
	open atomic.Int32
	// onCall, if set, runs inside each of those calls.
	onCall func()
	// resumes makes the database a database.SwitchoverResumer, and mayBePromoted is its answer.
	resumes, mayBePromoted bool
}

type connection struct {
	*servers
	members []database.Member
}

type (
	withPrimary   struct{ connection }
	withSnapshots struct{ connection }
)

func (*servers) Handles(*v1alpha1.DatabaseClusterSpec) bool { return true }

func (s *servers) Open(_ context.Context, _ *v1alpha1.DatabaseCluster, all []database.Member, _ database.Namespace) (database.Database, error) {
	if s.open.Add(1); s.primary == "" {
		return withSnapshots{connection{s, all}}, nil
	}
	if s.resumes {
		return withResumer{withPrimary{connection{s, all}}}, nil
	}
	if _, verifies := s.errs["Verify"]; verifies {
		return withVerifier{withPrimary{connection{s, all}}}, nil
	}
	return withPrimary{connection{s, all}}, nil
}

func (s *servers) call(verb, argument string) error {
	call := verb + " " + argument
	s.calls = slices.Compact(append(s.calls, call))
	if s.onCall != nil {
		s.onCall()
	}
	return s.errs[call]
}

func (c connection) Close() { c.open.Add(-1) }

func (connection) Conventions() database.Conventions {
	return database.Conventions{Decommissioned: "scylla/decommissioned", Role: v1alpha1.RoleLabel{Key: "role", Primary: "primary", Replica: "replica"}}
}

func (c connection) Observe(context.Context) map[string]database.State {
	states := map[string]database.State{}
	for _, m := range c.members {
		state := database.State{Answers: true, ID: "id-" + m.Name, Version: "1.0", Primary: m.Name == c.primary}
		switch reason := c.problems[m.Name]; {
		case reason == v1alpha1.ReasonMemberUnreachable, m.Address == "":
			state = database.State{Problem: database.Wait(v1alpha1.ReasonMemberUnreachable, "%s is unreachable", m.Name)}
		case reason != "":
			state.Problem = database.Wait(reason, "%s does not serve", m.Name)
		}
		states[m.Name] = state
	}
	return states
}

func (c connection) CheckUpgrade(_ context.Context, m database.Member, _, _ string) error {
	return c.errs["CheckUpgrade "+m.Name]
}

func (c connection) CheckLeave(_ context.Context, m database.Member) error {
	return c.errs["CheckLeave "+m.Name]
}
func (c connection) Quiesce(_ context.Context, m database.Member) error {
	return c.call("Quiesce", m.Name)
}
func (c connection) Admit(_ context.Context, m database.Member) error { return c.call("Admit", m.Name) }
func (c connection) Forget(_ context.Context, m database.Member) error {
	return c.call("Forget", m.Host)
}

func (c connection) Leave(_ context.Context, m database.Member, dead bool) error {
	if dead {
		return c.call("RemoveDead", m.Name)
	}
	return c.call("Leave", m.ID)
}

func (c withSnapshots) Snapshot(_ context.Context, m database.Member, _ string) error {
	return c.call("Snapshot", m.Name)
}

func (c withSnapshots) DeleteSnapshot(_ context.Context, m database.Member, _ string) error {
	return c.call("DeleteSnapshot", m.Name)
}

func (c withPrimary) Register(_ context.Context, m database.Member) error {
	return c.call("Register", m.Name)
}
func (c withPrimary) Unfence(_ context.Context, m database.Member) error {
	return c.call("Unfence", m.Name)
}
func (c withPrimary) Repoint(_ context.Context, m database.Member) error {
	return c.call("Repoint", m.Name)
}

func (c withPrimary) Fence(_ context.Context, from, _ database.Member) error {
	return c.call("Fence", from.Name)
}

func (c withPrimary) Promote(_ context.Context, _, to database.Member) error {
	err := c.call("Promote", to.Name)
	if err == nil {
		c.primary = to.Name
	}
	return err
}

func (c withPrimary) CheckSwitchover(context.Context, database.Member, database.Member) (string, error) {
	return "", c.errs["CheckSwitchover"]
}

// withVerifier is a database that compares transactions. Open returns it if errs has an answer to "Verify", even nil.
type withVerifier struct{ withPrimary }

func (c withVerifier) VerifySwitchover(context.Context, database.Member, database.Member) error {
	return c.errs["Verify"]
}

// withResumer is a database that is fenced and promoted in one step.
type withResumer struct{ withPrimary }

func (c withResumer) MayBePromoted(_ context.Context, _, to database.Member) (bool, error) {
	return c.mayBePromoted, c.call("MayBePromoted", to.Name)
}
