package member_test

import (
	"strings"
	"testing"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
)

func at(step v1alpha1.SwitchoverStep) func(*fixture) {
	return func(f *fixture) {
		f.mustReach(func() bool { return f.Record.Switchover != nil && f.Record.Switchover.Step == step })
	}
}

func TestSwitchover(t *testing.T) {
	drain := on("db-0", "Drain")
	const moved, abandoned = "Fence db-0, Promote db-1, Repoint db-1", "Unfence db-0, Repoint db-0"
	primaryIsLabelled := func(primary, replica string, handOvers int) func(*fixture) bool {
		return func(f *fixture) bool {
			return f.pod(primary).Labels["role"] == "primary" && f.pod(replica).Labels["role"] == "replica" && f.Record.Switchover == nil && len(f.Record.HandOvers) == handOvers
		}
	}
	stepIs := func(step v1alpha1.SwitchoverStep) func(*fixture) bool {
		return func(f *fixture) bool { return f.Record.Switchover.Step == step }
	}
	fenceFails := answer("Fence db-0", errWait)
	errUnreachable := database.Wait(v1alpha1.ReasonMemberUnreachable, "a member is unreachable")
	runScenarios(t, map[string]scenario{
		"it moves the primary and its label": {spec: drain, end: "Succeeded", calls: moved + ", Quiesce db-0", after: primaryIsLabelled("db-1", "db-0", 1)},
		"a cancel waits for its end":         {spec: drain, before: all(at(v1alpha1.Fencing), func(f *fixture) { f.Controls.Cancel = true }), end: "Cancelled Cancelled", calls: moved},
		"a fence is tried once":              {spec: drain, before: fenceFails, end: "Failed ReplicationLag", calls: "Fence db-0, " + abandoned, after: primaryIsLabelled("db-0", "db-1", 0)},
		"a promotion is repeated":            {spec: drain, before: answer("Promote db-1", errWait), end: "HandingOver ReplicationLag", calls: "Fence db-0, Promote db-1", after: stepIs(v1alpha1.Promoting)},
		"repointing is repeated":             {spec: drain, before: answer("Repoint db-1", errWait), end: "HandingOver ReplicationLag", calls: moved, after: stepIs(v1alpha1.Repointing)},
		"a promotion that provably failed is abandoned": {
			spec: drain, before: answer("Promote db-1", database.Wait(v1alpha1.ReasonSwitchoverAborted, "not promoted")),
			end: "Failed SwitchoverAborted", calls: "Fence db-0, Promote db-1, " + abandoned,
		},
		"any other refused promotion never unfences": {
			spec: drain, before: all(answer("Promote db-1", errRefuse), timedOut), end: "Failed MemberError", calls: "Fence db-0, Promote db-1", leftovers: "Pod, DatabaseCluster", holds: "db-0",
		},
		"the rollback finishes a promotion that timed out": {
			spec: drain, before: all(answer("Promote db-1", errWait), timedOut, reach(v1alpha1.PhaseRollingBack), answer("Promote db-1", nil)),
			end: "Failed TimedOut", calls: moved, after: primaryIsLabelled("db-1", "db-0", 1),
		},
		"abandoning ignores another replica that is down": {
			spec: drain, before: all(fenceFails, at(v1alpha1.Fencing), down("db-2"), answer("Repoint db-0", errUnreachable)), end: "Failed ReplicationLag", calls: "Fence db-0, " + abandoned,
		},
		"abandoning waits for the candidate": {
			spec: drain, before: all(fenceFails, at(v1alpha1.Fencing), down("db-1"), answer("Repoint db-0", errUnreachable)), end: "RollingBack Undoing", calls: "Fence db-0, " + abandoned,
			after: func(f *fixture) bool {
				return strings.Contains(f.State.Report.Message, "has db-0 as its primary again")
			},
		},
		"the candidate is scaled away": {
			spec: drain, before: all(at(v1alpha1.Fencing), scaledTo(1)), end: "Failed TargetGone", calls: abandoned,
			after: func(f *fixture) bool { return f.Record.Switchover == nil && f.pod("db-0").Labels["role"] == "primary" },
		},
		"a candidate that may have been promoted is scaled away": {
			spec: drain, before: all(answer("Promote db-1", errWait), at(v1alpha1.Promoting), func(f *fixture) { f.Step(true) }, scaledTo(1), timedOut),
			end: "Failed TargetGone", calls: "Fence db-0, Promote db-1", leftovers: "Pod, DatabaseCluster", holds: "db-0",
		},
		"the database is deleted": {spec: drain, before: all(at(v1alpha1.Fencing), withoutDatabase), end: "Failed TargetGone", leftovers: "DatabaseCluster"},
		// The API server would refuse a longer list, and with it the end of the switchover.
		"a full list of hand-overs drops its oldest": {
			spec: drain, end: "Succeeded", calls: moved + ", Quiesce db-0",
			before: func(f *fixture) {
				f.Record.HandOvers = make([]v1alpha1.HandOver, v1alpha1.MaxHandOvers)
				f.Record.HandOvers[1].To = "second"
			},
			after: func(f *fixture) bool {
				list := f.Record.HandOvers
				return len(list) == v1alpha1.MaxHandOvers && list[0].To == "second" && list[len(list)-1].To == "db-1"
			},
		},
	})
}
