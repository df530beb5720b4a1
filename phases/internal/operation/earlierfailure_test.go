package operation_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
	"github.com/nodeops-dev/nodeops/phases/internal/phasetest"
)

const (
	pendingChecksKey = v1alpha1.PendingChecksAnnotationPrefix + "node"
	smokeTest        = "hooks: [{name: smoke, at: AfterService}]"
	awaits           = "drain: {awaitWorkloads: true}"
)

var web = v1alpha1.Workload{Kind: "ReplicaSet", Namespace: "shop", Name: "web"}

// failedUpgrade returns the metadata of a node on which an Upgrade did not pass the hook smoke, or wait for the workload web.
func failedUpgrade(t *testing.T) *metav1.ObjectMeta {
	op, node := phasetest.NewFixture(t, smokeTest).Op, &metav1.ObjectMeta{}
	op.Drain = &v1alpha1.DrainRecord{Displaced: []v1alpha1.Workload{web}}
	op.AddPendingChecks(node)
	return node
}

func TestRecordEarlierFailure(t *testing.T) {
	for name, c := range map[string]struct {
		spec, retry string
		hold        marks.Hold
		want        *v1alpha1.EarlierFailure
	}{
		"it has no checks to run": {},
		"it has a hook":           {spec: smokeTest, want: &v1alpha1.EarlierFailure{}},
		"it awaits workloads":     {spec: awaits, want: &v1alpha1.EarlierFailure{Displaced: []v1alpha1.Workload{web}}},
		"it is a retry":           {retry: "1", want: &v1alpha1.EarlierFailure{}},
		"a Failed hold":           {hold: marks.Hold{Cause: marks.Failed, Request: "roll"}, want: &v1alpha1.EarlierFailure{Held: true, Request: "roll"}},
		"a Drained hold":          {hold: marks.Hold{Cause: marks.Drained, Request: "roll"}},
	} {
		op := phasetest.NewFixture(t, c.spec).Op
		op.Annotations[v1alpha1.RetryAnnotation] = c.retry
		if diff := cmp.Diff(c.want, op.RecordEarlierFailure(failedUpgrade(t), c.hold)); diff != "" || (len(op.DisplacedWorkloads()) > 0) != (c.spec == awaits) {
			t.Errorf("%s: it waits for %v\n%s", name, op.DisplacedWorkloads(), diff)
		}
	}
}

func TestTheNextAttemptWaitsForTheMembersThatWereOnTheNode(t *testing.T) {
	member := v1alpha1.MovedMember{MemberReference: v1alpha1.MemberReference{Namespace: "shop", Name: "db-0"}, Database: "db"}
	malformed := v1alpha1.MovedMember{MemberReference: v1alpha1.MemberReference{Namespace: "shop", Name: "db"}, Database: "db"}
	failed, next, node := phasetest.NewFixture(t, "").Op, phasetest.NewFixture(t, "").Op, &metav1.ObjectMeta{}
	failed.Moved = []v1alpha1.MovedMember{member, malformed}
	failed.AddPendingChecks(node)
	if next.RecordEarlierFailure(node, marks.Hold{}) == nil || !cmp.Equal(next.Moved, []v1alpha1.MovedMember{member}) {
		t.Errorf("it waits for %v", next.Moved)
	}
	if next.RemovePassedChecks(node); len(node.Annotations) > 0 {
		t.Errorf("its success leaves %v", node.Annotations)
	}
}

func TestRemovePassedChecks(t *testing.T) {
	for name, c := range map[string]struct {
		spec             string
		committed        bool
		hooks, workloads int
	}{
		"it ran no check":          {"", false, 1, 1},
		"it passed the hook":       {smokeTest, false, 0, 1},
		"that hook ran too early":  {"hooks: [{name: smoke, at: BeforeDrain}]", false, 1, 1},
		"it awaited the workloads": {awaits, false, 1, 0},
		"it upgraded again":        {"", true, 0, 0},
	} {
		op, node := phasetest.NewFixture(t, c.spec).Op, failedUpgrade(t)
		op.Committed = c.committed
		op.RemovePassedChecks(node)
		if left, _ := marks.PendingChecksOf(node, pendingChecksKey); len(left.Hooks) != c.hooks || len(left.Workloads) != c.workloads {
			t.Errorf("%s: %+v is left", name, left)
		}
	}
}

func TestFailedRecheck(t *testing.T) {
	for name, c := range map[string]struct {
		checksOnly bool
		phase      v1alpha1.Phase
		event      fsm.Event
		want       bool
	}{
		"the checks failed":                 {true, v1alpha1.PhaseVerifying, fsm.Failed, true},
		"the checks were cancelled":         {true, v1alpha1.PhaseVerifying, fsm.Cancelled, false},
		"the drain failed":                  {false, v1alpha1.PhaseDraining, fsm.Failed, false},
		"an older release began the checks": {false, v1alpha1.PhaseSettling, fsm.TimedOut, true},
	} {
		op := phasetest.NewFixture(t, "type: Upgrade").Op
		op.Upgrade = &v1alpha1.UpgradeRecord{EarlierFailure: &v1alpha1.EarlierFailure{ChecksOnly: c.checksOnly}}
		op.Cause = &v1alpha1.Cause{Phase: c.phase, Event: string(c.event)}
		if got := op.FailedRecheck(); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
