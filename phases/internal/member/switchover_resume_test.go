package member_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

func resumer(f *fixture) { f.resumes = true }

// promotingSavedByAnother sets up the status of a switchover whose former leader died in Promoting.
func promotingSavedByAnother(f *fixture) {
	resumer(f)
	at(v1alpha1.Fencing)(f)
	f.Record.Switchover.Step = v1alpha1.Promoting
}

func TestASwitchoverThatFencesInPromoting(t *testing.T) {
	drain := on("db-0", "Drain")
	const (
		fenced    = "Fence db-0, "
		read      = "MayBePromoted db-1, "
		finished  = "Promote db-1, Repoint db-1, Quiesce db-0"
		abandoned = "Unfence db-0, Repoint db-0"
	)
	promoted := func(f *fixture) { f.mayBePromoted = true }
	unknown := answer("MayBePromoted db-1", errWait)
	runScenarios(t, map[string]scenario{
		"the first try fences":  {spec: drain, before: resumer, end: "Succeeded", calls: fenced + finished},
		"a fence is tried once": {spec: drain, before: all(resumer, answer("Fence db-0", errWait)), end: "Failed ReplicationLag", calls: fenced + abandoned},
		"a failed promotion is not fenced again": {
			spec: drain, end: "Succeeded", calls: fenced + "Promote db-1, " + read + finished,
			before: all(resumer, promoted, answer("Promote db-1", errWait), at(v1alpha1.Promoting), func(f *fixture) { f.Step(true) }, answer("Promote db-1", nil)),
		},
		"a new leader finishes a promotion": {spec: drain, before: all(promotingSavedByAnother, promoted), end: "Succeeded", calls: read + finished},
		"or starts over if there was none":  {spec: drain, before: promotingSavedByAnother, end: "Succeeded", calls: read + fenced + finished},
		"starting over repeats the checks": {
			spec: drain, before: all(promotingSavedByAnother, answer("CheckSwitchover", errRefuse)), end: "Failed MemberError", calls: read + abandoned,
		},
		"nothing is done while the servers cannot tell": {
			spec: drain, before: all(promotingSavedByAnother, unknown, timedOut, timedOut), end: "Failed TimedOut", calls: "MayBePromoted db-1", leftovers: "Pod, DatabaseCluster", holds: "db-0",
		},
		"the rollback abandons a switchover that has promoted nobody": {
			spec: drain, end: "Failed TimedOut", calls: read + abandoned,
			before: all(promotingSavedByAnother, unknown, timedOut, reach(v1alpha1.PhaseRollingBack), answer("MayBePromoted db-1", nil)),
		},
	})
}

func TestThePauseInWritesHasNoCallToTheAPIServer(t *testing.T) {
	f := newFixture(t, on("db-0", "Drain"))
	resumer(f)
	at(v1alpha1.Promoting)(f)
	if len(f.calls) > 0 {
		t.Fatalf("%q came before Promoting was saved", f.calls)
	}
	var requests []int
	f.onCall = func() { requests = append(requests, f.requests) }
	// A promotion that fails ends the step, and the status is saved only between steps.
	f.errs["Promote db-1"] = errors.New("stop here")
	f.Step(true)
	if !slices.Equal(f.calls, []string{"Fence db-0", "Promote db-1"}) || len(requests) != 2 || requests[0] != requests[1] {
		t.Errorf("the calls are %q, and those of the last step came after %v requests", f.calls, requests)
	}
}
