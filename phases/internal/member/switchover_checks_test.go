package member_test

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/internal/database/members"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
)

const (
	switched = "Fence db-0, Promote db-1, Repoint db-1"
	demote   = "moco.cybozu.com/demote"
	mocoRole = "moco.cybozu.com/role"
)

var errLostWrites = database.Refuse(v1alpha1.ReasonErrantTransactions, "db-0 has transactions that db-1 lacks")

func ownedBy(apiVersion, kind string) func(*fixture) {
	return func(f *fixture) {
		edit(f, "db", func(set *appsv1.StatefulSet) {
			set.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: "db", Controller: new(true)}}
		})
	}
}

var underMOCO = ownedBy("moco.cybozu.com/v1beta2", "MySQLCluster")

func withService(name, key, value string) func(*fixture) {
	return func(f *fixture) {
		f.create(&corev1.Service{ObjectMeta: named(name), Spec: corev1.ServiceSpec{Selector: map[string]string{"app": "db", key: value}}})
	}
}

func withPodLabel(pod, key, value string) func(*fixture) {
	return func(f *fixture) { edit(f, pod, func(pod *corev1.Pod) { pod.Labels[key] = value }) }
}

// after runs the operation until it waits, and then lets some time pass.
func after(d time.Duration) func(*fixture) {
	return func(f *fixture) {
		f.runUntil(func() bool { return false })
		f.Time = f.Time.Add(d)
	}
}

func unverified(member string) func(*fixture) {
	return func(f *fixture) {
		hold := &marks.Hold{Cause: marks.Failed, Reason: string(v1alpha1.ReasonSwitchoverUnverified), Owner: marks.Owner{Operation: "earlier", UID: "earlier"}}
		f.Must(members.SetFailedHold(f.T.Context(), f.Client, client.ObjectKeyFromObject(f.dbc()), member, hold))
	}
}

func warnsOfTheOnlyCopy(f *fixture) bool {
	return strings.Contains(f.State.Report.Message, "only copy") && members.UnverifiedHold(f.dbc(), "db-0") != nil && f.Record.Switchover == nil && len(f.Record.HandOvers) == 0
}

func TestASwitchoverThatWouldBeDefeatedIsRefused(t *testing.T) {
	drain, unknown := on("db-0", "Drain"), ownedBy("example.com/v1", "Database")
	fixedService := all(withPodLabel("db-0", "component", "primary"), withService("write", "component", "primary"))
	reported := func(f *fixture) {
		dbc := f.dbc()
		dbc.Status = v1alpha1.DatabaseClusterStatus{Primary: "db-0", Racks: []v1alpha1.RackStatus{{Name: "db", Pods: []v1alpha1.MemberStatus{{Name: "db-0", Node: "a"}}}}}
		if f.Status().Update(f.T.Context(), dbc) != nil {
			f.Must(f.Update(f.T.Context(), dbc))
		}
	}
	beforeTheCordon := func(f *fixture) bool { return f.State.Cause.Phase == v1alpha1.PhaseValidating }
	badLogin := answer("CheckSwitchover", database.Refuse(v1alpha1.ReasonReplicationLoginFailed, "no login"))
	runScenarios(t, map[string]scenario{
		"an unknown owner":                  {spec: drain, before: unknown, end: "Failed PrimaryOwnedByOperator"},
		"which a replica need not mind":     {spec: on("db-1", "Drain"), before: unknown, end: "Succeeded", calls: "Quiesce db-1"},
		"a Service that cannot move":        {spec: drain, before: fixedService, end: "Failed ServiceNotMovable"},
		"what the driver finds":             {spec: drain, before: badLogin, end: "Failed ReplicationLoginFailed"},
		"or finds just before the fence":    {spec: drain, before: all(at(v1alpha1.Fencing), badLogin), end: "Failed ReplicationLoginFailed", calls: "Unfence db-0, Repoint db-0"},
		"a node, for its Service":           {spec: "node: a, type: Drain", before: all(fixedService, reported), end: "Failed ServiceNotMovable", after: beforeTheCordon},
		"a node, for what the driver finds": {spec: "node: a, type: Drain", before: all(badLogin, reported), end: "Failed ReplicationLoginFailed", after: beforeTheCordon},
		"a node whose status is missing":    {spec: "node: a, type: Drain", before: unknown, end: "Failed PrimaryOwnedByOperator"},
		"a member that its operator would label again": {
			spec: on("db-1", "Drain"), before: all(underMOCO, withService("read", mocoRole, "replica")), end: "Failed LabelsOwnedByOperator",
		},
	})
}

func TestEverySwitchoverIsVerified(t *testing.T) {
	drain := on("db-0", "Drain")
	readOnly := answer("Verify", database.Wait(v1alpha1.ReasonNoPrimary, "no server takes writes"))
	notReady := all(withService("write", "role", "primary"), at(v1alpha1.Verifying), func(f *fixture) {
		pod := f.pod("db-1")
		pod.Status.Conditions = nil
		f.Must(f.Status().Update(f.T.Context(), pod))
	})
	failed := func(before ...func(*fixture)) scenario {
		return scenario{spec: drain, before: all(before...), end: "Failed SwitchoverUnverified", calls: switched, holds: "db-0", after: warnsOfTheOnlyCopy}
	}
	runScenarios(t, map[string]scenario{
		"all is well": {spec: drain, before: all(answer("Verify", nil), withService("write", "role", "primary")), end: "Succeeded", calls: switched + ", Quiesce db-0"},
		"a third member loses its old primary label": {
			spec: drain, before: all(withService("write", "role", "primary"), withPodLabel("db-2", "role", "primary")), end: "Succeeded", calls: switched + ", Quiesce db-0",
		},
		"writes were lost":                       failed(answer("Verify", errLostWrites)),
		"writes were lost, and Repoint is stuck": failed(answer("Verify", errLostWrites), answer("Repoint db-1", errWait)),
		"another member takes writes":            failed(at(v1alpha1.Verifying), primaryIs("db-2")),
		"a crash came between hold and save":     failed(at(v1alpha1.Verifying), unverified("db-0")),
		"no writer, for a while":                 {spec: drain, before: all(readOnly, after(119*time.Second)), end: "HandingOver NoPrimary", calls: switched},
		"no writer, for too long":                failed(readOnly, after(2*time.Minute)),
		"an empty Service, for a while":          {spec: drain, before: notReady, end: "HandingOver MemberNotReady", calls: switched},
		"an empty Service, for too long":         failed(notReady, after(2*time.Minute)),
		"a server that does not answer is awaited": {
			spec: drain, before: all(at(v1alpha1.Verifying), down("db-1"), after(10*time.Minute)), end: "HandingOver MemberUnreachable", calls: switched,
		},
	})
}

// After the point of no return, the rollback's first pass gives the member an ordinary hold while the switchover is still open.
func TestAnUnverifiedHoldReplacesTheOperationsOwn(t *testing.T) {
	drain, failover := on("db-1", "Drain"), all(committed, primaryIs("db-1"))
	heldAsUnverified := func(f *fixture) bool {
		return members.UnverifiedHold(f.dbc(), "db-1") != nil && strings.Contains(f.State.Report.Message, "Pod shop/db-1 may have the only copy of some writes")
	}
	runScenarios(t, map[string]scenario{
		"the rollback gives up": {
			spec: drain, before: all(failover, answer("Promote db-0", errRefuse), timedOut),
			end: "Failed MemberError", calls: "Fence db-1, Promote db-0", leftovers: "Pod, DatabaseCluster", holds: "db-1", after: heldAsUnverified,
		},
		"the rollback finds that writes were lost": {
			spec: drain, before: all(answer("Verify", errWait), failover, timedOut, reach(v1alpha1.PhaseRollingBack), after(0), answer("Verify", errLostWrites)),
			end: "Failed TimedOut", calls: "Fence db-1, Promote db-0, Repoint db-0", leftovers: "Pod", holds: "db-1", after: heldAsUnverified,
		},
	})
}

func TestAnUnverifiedOldPrimaryIsKept(t *testing.T) {
	held := all(primaryIs("db-1"), unverified("db-2"))
	runScenarios(t, map[string]scenario{
		"from a Decommission": {spec: on("db-2", "Decommission, decommission: {deleteVolumes: true}"), before: held, end: "Failed SwitchoverUnverified", holds: "db-2"},
		"from a Cycle":        {spec: on("db-2", "Cycle"), before: held, end: "Failed SwitchoverUnverified", holds: "db-2"},
		"from its node's drain": {
			spec: "node: a, type: Drain", before: all(primaryIs("db-1"), unverified("db-0")), end: "HandingOver SwitchoverUnverified", holds: "db-0",
		},
		"from a Join, while it has more than the primary": {spec: on("db-2", "Join"), before: all(held, answer("Verify", errLostWrites)), end: "Failed SwitchoverUnverified", holds: "db-2"},
		"until a Join finds nothing missing":              {spec: on("db-2", "Join"), before: all(held, answer("Verify", nil)), end: "Succeeded", calls: "Admit db-2"},
	})
}

func TestMOCOMovesThePrimaryItself(t *testing.T) {
	cycle, asked := on("db-0", "Cycle"), all(underMOCO, withService("write", mocoRole, "primary"), after(0))
	requested := func(want bool) func(*fixture) bool {
		return func(f *fixture) bool { return (f.pod("db-0").Annotations[demote] == "true") == want }
	}
	runScenarios(t, map[string]scenario{
		"it is asked":          {spec: cycle, before: asked, end: "HandingOver AwaitingOperator", after: requested(true)},
		"it has fenced":        {spec: cycle, before: all(asked, primaryIs("none"), after(time.Hour/2)), end: "HandingOver NoPrimary"},
		"it does not act":      {spec: cycle, before: all(asked, after(3*time.Minute)), end: "Failed SwitchoverAborted", after: requested(false)},
		"its label is awaited": {spec: cycle, before: all(asked, primaryIs("db-2")), end: "HandingOver WrongRoleLabel", after: requested(false)},
		"it chooses the member, and sets up replication": {
			spec: cycle, before: all(asked, primaryIs("db-2"), withPodLabel("db-2", mocoRole, "primary")), end: "Succeeded", calls: "Quiesce db-0",
			after: func(f *fixture) bool { return f.Record.HandOvers[0].To == "db-2" && f.pod("db-2").Labels["role"] == "" },
		},
		"it moves the primary back": {
			spec: cycle, end: "Failed SwitchoverAborted",
			before: all(underMOCO, after(0), primaryIs("db-2"), func(f *fixture) { f.mustReach(func() bool { return len(f.Record.HandOvers) > 0 }) }, primaryIs("db-0")),
		},
	})
}
