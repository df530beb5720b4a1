package databases_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/database/members"
	"github.com/nodeops-dev/nodeops/internal/kube/freshness"
	"github.com/nodeops-dev/nodeops/internal/testenv/fake/scyllamodel"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandboxdb"
	"github.com/nodeops-dev/nodeops/internal/testenv/tier"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

const toNewScylla = `upgrade: {image: "scylladb/scylla:2025.2.0"}`

// order lists a finished request's members by when their operations were last written.
func (f *fixture) order(request *v1alpha1.NodeOperationRequest) (names []string) {
	children := f.Children(request)
	slices.SortFunc(children, func(a, b v1alpha1.NodeOperation) int {
		return map[bool]int{true: 1, false: -1}[freshness.Newer(a.ResourceVersion, b.ResourceVersion)]
	})
	for _, child := range children {
		names = append(names, child.Spec.Member.Name)
	}
	return names
}

// ringCalls lists what the ring has been asked to do since its three members started.
func ringCalls(db *sandboxdb.Scylla) string { return strings.Join(db.Ring.Calls()[3:], ", ") }

func (f *fixture) failedHolds() any { return len(members.FailedHolds(f.dbc())) }

func TestScyllaRollingUpgrade(t *testing.T) {
	f, db := scylla(t)
	f.Make(sandbox.Budget(f.Name, sandboxdb.Name, 1))
	strategy := f.set().Spec.UpdateStrategy
	db.Ring.AddSnapshot("db-2", "backup")
	db.Ring.SetSchema("db-0", "newer")
	release := db.Ring.Hold("db-1", scyllamodel.Snapshot)

	request := f.Request("{template: {type: Upgrade, %s}, database: {namespace: %s, name: db}, concurrency: 3}", toNewScylla, f.Name)
	f.awaitText(func() any { return f.Children(request) }, "SchemaDisagreement")
	f.want("the calls", ringCalls(db), "")
	db.Ring.SetSchema("db-0", "agreed")

	f.awaitText(func() any { return ringCalls(db) }, "db-1 POST snapshots")
	f.awaitText(f.rackSummary, "2/3 [2025.1.0 2025.2.0]", "Upgrading=True", "db-0, db-1")
	f.want("the strategy", f.set().Spec.UpdateStrategy.Type, "OnDelete")
	f.want("the Service", f.service("db-1").Labels, "map[scylla/node-maintenance:]")
	release()

	f.succeeds(request)
	var want []string
	for _, member := range []string{"db-2", "db-1", "db-0"} {
		want = append(want, member+" POST drain", member+" POST snapshots", member+" start")
	}
	calls := slices.Compact(db.Ring.Calls()[3:])
	upgrade := min(len(want), len(calls))
	f.want("the calls", calls[:upgrade], fmt.Sprint(want))
	// The deletions are repeated if the DatabaseCluster's status is written before they are recorded on it.
	f.want("the calls after the upgrade", lo.Uniq(calls[upgrade:]), "[db-0 DELETE snapshots db-1 DELETE snapshots db-2 DELETE snapshots]")
	f.want("the snapshots", fmt.Sprint(db.Ring.Snapshots("db-2"), db.Ring.Snapshots("db-1")), "[backup] []")
	f.want("the strategy", f.set().Spec.UpdateStrategy.String(), strategy.String())
	f.want("the request's rack", request.Status.Groups[0].Name, "db")
	f.wantUnmarked()

	unchanged := f.unchanged()
	f.Await(f.operateOnMember("db-1", v1alpha1.Upgrade, toNewScylla), v1alpha1.PhaseSucceeded, v1alpha1.ReasonUpToDate)
	unchanged()
}

func TestRollingRestartTakesThePrimaryLast(t *testing.T) {
	f, db := orchestrated(t)
	f.succeeds(f.operateOnMember("db-0", v1alpha1.Cycle))
	f.want("the roles", f.roles(), "[replica primary replica]")
	request := f.requestOnDatabase("{type: Cycle}")
	f.succeeds(request)
	f.want("the order", f.order(request), "[db-2 db-0 db-1]")
	f.want("the roles", f.roles(), "[primary replica replica]")
	_, downtimed := db.Known()
	f.want("the downtimes", downtimed, "[]")
	f.wantUnmarked()
}

func TestFailedUpgradeBlocksTheOtherMembers(t *testing.T) {
	tier.Slow(t)
	f, db := scylla(t)
	untouched := f.pod("db-1")
	broken := f.operateOnMember("db-2", v1alpha1.Upgrade, `upgrade: {image: "scylladb/scylla:`+sandboxdb.BrokenVersion+`"}`, "timeouts: {AwaitingMember: 2s}")
	f.fails(broken, v1alpha1.ReasonTimedOut, "db-2")
	f.want("the leftovers", fmt.Sprint(len(broken.Status.Leftovers), " ", broken.Status.Leftovers[0].Kind), "2 StatefulSet")
	f.want("the snapshots", db.Ring.Snapshots("db-2"), "[nodeops-"+string(broken.UID)+"]")
	f.want("the strategy", f.set().Spec.UpdateStrategy.Type, "OnDelete")
	f.awaitText(f.metrics, fmt.Sprintf(`nodeops_target_held{cause="Failed",operation=%q,target="%s/db-2"} 1`, broken.Name, f.Name))

	for _, op := range []*v1alpha1.NodeOperation{f.operateOnMember("db-1", v1alpha1.Cycle), f.CreateOperation("{type: Drain, node: %s}", f.nodeOf("db-1"))} {
		f.Await(op, v1alpha1.PhasePending, v1alpha1.ReasonMemberHeld, "db-2", broken.Name)
		f.cancel(op)
	}

	// A new attempt adopts the hold, though the member is down.
	f.succeeds(f.operateOnMember("db-2", v1alpha1.Upgrade, toNewScylla))
	f.want("the holds", f.failedHolds(), "0")
	f.fails(f.operateOnMember("db-1", v1alpha1.Cycle), v1alpha1.ReasonUpgradeUnfinished)
	f.fails(f.operateOnMember("db-3", v1alpha1.Join), v1alpha1.ReasonUpgradeUnfinished)
	f.Must(f.CheckNotEvicted(untouched))

	// If people finish the job by hand, the strategy still comes back.
	f.Remove(f.pod("db-1"))
	f.Remove(f.pod("db-0"))
	f.awaitText(func() any { return f.set().Spec.UpdateStrategy.Type }, "RollingUpdate")
}

func TestUpgradeThatReplacedNoPodIsUndone(t *testing.T) {
	tier.Slow(t)
	f, _ := scylla(t)
	before := f.set().Spec
	f.forbidDeletingPods()
	f.fails(f.operateOnMember("db-2", v1alpha1.Upgrade, toNewScylla, "timeouts: {Restarting: 2s}"), v1alpha1.ReasonTimedOut, "Restarting")
	f.wantSpec(before)
	f.want("the holds", f.failedHolds(), "1")
}

func TestDrainAndJoin(t *testing.T) {
	tier.Slow(t)
	f, db := scylla(t)
	f.Patch(f.service("db-0"), `{"metadata": {"labels": {"scylla/node-maintenance": "theirs"}}}`)
	for _, member := range []string{"db-1", "db-0"} {
		drain := f.operateOnMember(member, v1alpha1.Drain)
		f.succeeds(drain)
		f.awaitText(f.health, "False MemberQuiesced", member+" is DRAINED")
		f.awaitText(f.metrics, fmt.Sprintf(`nodeops_target_held{cause="Drained",operation=%q,target="%s/%s"} 1`, drain.Name, f.Name, member))
		other := f.operateOnMember("db-2", v1alpha1.Cycle)
		f.Await(other, v1alpha1.PhasePending, v1alpha1.ReasonMemberQuiesced, member)
		f.succeeds(f.operateOnMember(member, v1alpha1.Join))
		f.succeeds(other)
	}
	const cycle = "db-2 POST drain, db-2 start"
	f.want("the calls", ringCalls(db), "db-1 POST drain, db-1 start, "+cycle+", db-0 POST drain, db-0 start, "+cycle)
	f.want("the labels", fmt.Sprint(f.service("db-0").Labels, f.service("db-1").Labels), "map[scylla/node-maintenance:theirs] map[]")

	// The hold goes with the pod, and the maintenance label must not outlive it.
	f.succeeds(f.operateOnMember("db-2", v1alpha1.Drain))
	f.Remove(f.pod("db-2"))
	f.awaitText(func() any { return f.service("db-2").Labels }, "map[]")
}

func TestQuiescedMemberIsInNoService(t *testing.T) {
	f, db := orchestrated(t, func(_ *v1alpha1.DatabaseCluster, set *appsv1.StatefulSet) {
		set.Spec.Template.Labels["healthy"] = "yes"
	})
	f.Patch(f.service("db-replicas"), `{"spec": {"selector": {"healthy": "yes"}}}`)
	f.awaitText(f.roles, "[primary replica replica]")
	before := f.pod("db-2").Labels
	f.succeeds(f.operateOnMember("db-2", v1alpha1.Drain))
	after := f.pod("db-2").Labels
	f.want("the labels", fmt.Sprintf("%s,%s,%s", after["app"], after["role"], after["healthy"]), "db,,")
	_, downtimed := db.Known()
	f.want("the downtimes", len(downtimed), "1")
	f.succeeds(f.operateOnMember("db-2", v1alpha1.Join))
	f.want("the labels", f.pod("db-2").Labels, fmt.Sprint(before))
	f.wantUnmarked()
}

func TestMemberWaitsForItsBudgetAndForRollouts(t *testing.T) {
	tier.Slow(t)
	f, db := scylla(t)
	budget := sandbox.Budget(f.Name, sandboxdb.Name, 0)
	f.Run(budget)
	op := f.operateOnMember("db-0", v1alpha1.Cycle)
	f.Await(op, v1alpha1.PhaseQuiescing, v1alpha1.ReasonDisruptionBudget, "db-0")
	f.want("the calls", ringCalls(db), "")

	release := db.Ring.Hold("db-2", scyllamodel.CQL)
	f.Patch(f.set(), `{"spec": {"template": {"metadata": {"annotations": {"restarted": "now"}}}}}`)
	// Delete the budget only now. A reconcile that had read the StatefulSet before the patch would otherwise not
	// be blocked.
	f.Await(op, v1alpha1.PhaseQuiescing, v1alpha1.ReasonRolloutInProgress)
	f.Remove(budget)
	sandbox.Consistently(t, rig.QuietPeriod, f.Is(op, v1alpha1.PhaseQuiescing, v1alpha1.ReasonRolloutInProgress))
	release()
	f.succeeds(op)
}

func TestPeerThatFailsAfterTheStartIsWaitedFor(t *testing.T) {
	tier.Slow(t)
	f, db := scylla(t)
	op := f.operateOnMember("db-0", v1alpha1.Cycle, "hooks: [{name: go, at: BeforeStart, approval: {}}]")
	f.Await(op, v1alpha1.PhasePreStartHooks, v1alpha1.ReasonAwaitingApproval)
	db.Server("db-1").Crash()
	f.Patch(op, `{"metadata": {"annotations": {"approved.nodeops.dev/go": "true"}}}`)
	f.Await(op, v1alpha1.PhaseHandingOver, v1alpha1.ReasonMemberUnreachable, "db-1")
	f.want("the blocker", op.Status.Blockers[0].Name, "db-1")
	f.cancel(op)

	// The member that is down can itself be restarted.
	f.succeeds(f.operateOnMember("db-1", v1alpha1.Cycle))
	f.want("the calls", ringCalls(db), "db-1 start")
}

func TestAnotherOperatorsStatefulSet(t *testing.T) {
	tier.Slow(t)
	f, _ := scylla(t)
	// The garbage collector leaves alone an object whose owner is of a kind that it does not know.
	set := f.set()
	set.OwnerReferences = []metav1.OwnerReference{{APIVersion: "scylla.example.com/v1", Kind: "ScyllaCluster", Name: "ring", UID: "1", Controller: new(true)}}
	f.Must(f.Client.Update(t.Context(), set))
	unchanged := f.unchanged()
	f.fails(f.operateOnMember("db-2", v1alpha1.Upgrade, toNewScylla), v1alpha1.ReasonOwnedByOperator, "ScyllaCluster ring", "spec.version", "delegateToOperator")
	f.fails(f.operateOnMember("db-2", v1alpha1.Decommission), v1alpha1.ReasonOwnedByOperator, "racks[].members")
	f.fails(f.operateOnMember("db-3", v1alpha1.Join), v1alpha1.ReasonOwnedByOperator, "racks[].members")
	unchanged()
	f.succeeds(f.operateOnMember("db-2", v1alpha1.Drain))
	f.succeeds(f.operateOnMember("db-2", v1alpha1.Cycle))
	f.wantUnmarked()
}

func TestRefusalsChangeNothing(t *testing.T) {
	tier.Slow(t)
	f, db := scylla(t, func(dbc *v1alpha1.DatabaseCluster, _ *appsv1.StatefulSet) { dbc.Spec.MinMembers = 3 })
	unchanged := f.unchanged()
	f.fails(f.operateOnMember("typo-0", v1alpha1.Cycle), v1alpha1.ReasonTargetNotFound, "typo-0")
	f.fails(f.operateOnMember("db-7", v1alpha1.Cycle), v1alpha1.ReasonTargetNotFound, "db-7")
	f.fails(f.operateOnMember("db-0", v1alpha1.Cycle, "targetUID: another"), v1alpha1.ReasonTargetGone)
	f.fails(f.operateOnMember("db-4", v1alpha1.Join), v1alpha1.ReasonNotLastMember, "db-3")
	f.fails(f.operateOnMember("db-1", v1alpha1.Decommission), v1alpha1.ReasonNotLastMember, "db-2")
	f.fails(f.operateOnMember("db-2", v1alpha1.Decommission), v1alpha1.ReasonMinMembers)
	f.fails(f.operateOnMember("db-2", v1alpha1.Upgrade, `upgrade: {image: "scylladb/other:2025.2.0"}`), v1alpha1.ReasonImageRefused, "spec.repositories")
	f.fails(f.operateOnMember("db-0", v1alpha1.Upgrade, toLayout), v1alpha1.ReasonLayoutRefused)
	f.fails(f.requestOnDatabase("{type: Decommission}", "rack: db, replicas: 2"), v1alpha1.ReasonMinMembers)
	f.fails(f.requestOnDatabase("{type: Join}", "rack: db, replicas: 2"), v1alpha1.ReasonInvalidSpec, "from 3 members to 2")
	f.fails(f.requestOnDatabase("{type: Drain}"), v1alpha1.ReasonInvalidSpec, "3 members")
	f.fails(f.requestOnDatabase("{type: Cycle}", "rack: typo"), v1alpha1.ReasonTargetNotFound, "typo")
	f.succeeds(f.requestOnDatabase("{type: Join}", "rack: db, replicas: 3"))
	unchanged()
	f.want("the calls", ringCalls(db), "")

	f.Patch(f.dbc(), `{"spec": {"repositories": ["scylladb/other"]}}`)
	f.succeeds(f.operateOnMember("db-2", v1alpha1.Upgrade, `upgrade: {image: "scylladb/other:2025.2.0"}`))
}

func TestBackupHookComesFirst(t *testing.T) {
	tier.Slow(t)
	f, db := scylla(t)
	backup := &corev1.PodTemplate{
		ObjectMeta: metav1.ObjectMeta{Namespace: rig.Namespace, Name: f.Name},
		Template:   sandbox.PodTemplate("backup", sandbox.OnNodes(f.Labels()), sandbox.ExitAfter(0, 1)),
	}
	f.Make(backup)
	op := f.operateOnMember("db-2", v1alpha1.Upgrade, toNewScylla, "hooks: [{name: backup, at: BeforeStart, job: {template: "+f.Name+"}}]")
	f.fails(op, v1alpha1.ReasonJobFailed, "hook backup")
	f.want("the calls", ringCalls(db), "")
	env, err := f.Kubectl(t.Context(), "", "-n", rig.Namespace, "get", "job", op.Status.Hooks[0].Job.Name, "-o", "jsonpath={..env}")
	f.Must(err)
	f.awaitText(func() any { return env }, `"NODEOPS_MEMBER","value":"db-2"`, `"NODEOPS_NAMESPACE","value":"`+f.Name)
}
