package member_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/internal/database/members"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
)

func upgrade(member string) string { return on(member, `Upgrade, upgrade: {image: "`+newImage+`"}`) }

func TestUpgrade(t *testing.T) {
	rackIs := func(image string, onDelete bool) func(*fixture) bool {
		return func(f *fixture) bool {
			spec := f.set().Spec
			return spec.Template.Spec.Containers[0].Image == image && onDelete == (spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType)
		}
	}
	retry := func(f *fixture) { f.Annotations[v1alpha1.RetryAnnotation] = "1" }
	checked := upgrade("db-2") + ", hooks: [{name: check, at: AfterService, approval: {}}]"
	pending := func(f *fixture) bool { return f.dbc().Annotations[v1alpha1.PendingChecksAnnotationPrefix+"db-2"] != "" }
	runScenarios(t, map[string]scenario{
		"the first member leaves OnDelete set": {
			spec: upgrade("db-2"), before: snapshotter, end: "Succeeded", calls: "Quiesce db-2, Snapshot db-2, Admit db-2", after: rackIs(newImage, true),
		},
		"the last member restores the strategy": {spec: upgrade("db-0"), before: scaledTo(1), end: "Succeeded", calls: "Quiesce db-0, Admit db-0", after: rackIs(newImage, false)},
		"a pod that was replaced too early is replaced again": {
			spec: upgrade("db-2"), end: "Succeeded", calls: "Quiesce db-2, Admit db-2",
			before: all(reach(v1alpha1.PhaseUpgrading), func(f *fixture) {
				f.remove(f.pod("db-2"))
				f.syncStatefulSet()
				f.Step(true)
				f.syncStatefulSet()
			}),
			after: func(f *fixture) bool { return f.pod("db-2").Spec.Containers[0].Image == newImage },
		},
		"up to date":                       {spec: upgrade("db-2"), before: halfUpgraded, end: "Succeeded"},
		"up to date, with a hold":          {spec: upgrade("db-2"), before: all(halfUpgraded, held("db-2")), end: "Succeeded", calls: "Admit db-2"},
		"up to date, in a retry":           {spec: upgrade("db-2"), before: all(halfUpgraded, retry), end: "Succeeded", calls: "Admit db-2"},
		"the checks of a retry fail again": {spec: checked, before: all(halfUpgraded, retry, timedOut), end: "Failed TimedOut", calls: "Admit db-2", holds: "db-2", after: pending},
		"the checks of a retry pass": {
			spec: checked, end: "Succeeded", calls: "Admit db-2", after: func(f *fixture) bool { return !pending(f) },
			before: all(halfUpgraded, func(f *fixture) {
				f.Approve("check")
				edit(f, "db", func(dbc *v1alpha1.DatabaseCluster) {
					marks.PendingChecks{Hooks: []string{"check"}}.Store(&dbc.ObjectMeta, v1alpha1.PendingChecksAnnotationPrefix+"db-2")
				})
			}),
		},
		"a failure before the restart restores the image": {
			spec: upgrade("db-2"), before: all(reach(v1alpha1.PhaseRestarting), primaryIs("db-2"), answer("Fence db-2", errWait)),
			end: "Failed ReplicationLag", calls: "Quiesce db-2, Fence db-2, Unfence db-2, Repoint db-2", holds: "db-2", after: rackIs(oldImage, false),
		},
		"a failure after the restart keeps it, and the snapshot": {
			spec: upgrade("db-2"), before: all(snapshotter, answer("Admit db-2", errRefuse)),
			end: "Failed MemberError", calls: "Quiesce db-2, Snapshot db-2, Admit db-2", leftovers: "StatefulSet, Snapshot", holds: "db-2", after: rackIs(newImage, true),
		},
		"the database changes its kind": {
			spec: upgrade("db-2"), before: all(snapshotter, committed, primaryIs("db-0")), end: "Failed TargetGone", leftovers: "", holds: "db-2",
		},
	})
}

func TestSnapshotsLastUntilTheWholeUpgradeHasSucceeded(t *testing.T) {
	const own = "Quiesce db-0, Snapshot db-0, Admit db-0"
	lists := func(want string) func(*fixture) bool {
		return func(f *fixture) bool {
			var got []string
			for _, member := range []string{"db-0", "db-1", "db-2", "db-3"} {
				got = append(got, f.dbc().Annotations[v1alpha1.SnapshotAnnotationPrefix+member])
			}
			return strings.Join(got, ",") == want
		}
	}
	annotate := func(key, value string) func(*fixture) {
		return func(f *fixture) {
			edit(f, "db", func(dbc *v1alpha1.DatabaseCluster) { metav1.SetMetaDataAnnotation(&dbc.ObjectMeta, key, value) })
		}
	}
	keeps := func(member, tags string) func(*fixture) {
		return annotate(v1alpha1.SnapshotAnnotationPrefix+member, tags)
	}
	onlyFirstIsLeft := all(snapshotter, halfUpgraded, keeps("db-1", "nodeops-1"), keeps("db-2", "nodeops-2"), func(f *fixture) {
		f.remove(f.pod("db-1"))
		f.syncStatefulSet()
	})
	lastSteps := all(onlyFirstIsLeft, reach(v1alpha1.PhaseAwaitingMember))
	const allKept = "nodeops-uid-op,nodeops-1,nodeops-2,"
	runScenarios(t, map[string]scenario{
		"a member is still old": {spec: upgrade("db-0"), before: all(snapshotter, halfUpgraded, keeps("db-2", "nodeops-2")), end: "Succeeded", calls: own, after: lists("nodeops-uid-op,,nodeops-2,")},
		"the last member deletes them all, and forgets a member that is gone": {
			spec: upgrade("db-0"), before: all(onlyFirstIsLeft, keeps("db-3", "nodeops-3")), end: "Succeeded",
			calls: own + ", DeleteSnapshot db-0, DeleteSnapshot db-1, DeleteSnapshot db-2", after: lists(",,,"),
		},
		"the last member fails": {
			spec: upgrade("db-0"), before: all(onlyFirstIsLeft, answer("Admit db-0", errRefuse)), end: "Failed MemberError",
			calls: own, leftovers: "Snapshot", holds: "db-0", after: lists(",nodeops-1,nodeops-2,"),
		},
		"another member has gone down": {spec: upgrade("db-0"), before: all(lastSteps, down("db-2")), end: "Succeeded", calls: own, after: lists(allKept)},
		"another member has a hold":    {spec: upgrade("db-0"), before: all(lastSteps, held("db-2")), end: "Succeeded", calls: own, holds: "db-2", after: lists(allKept)},
		"another member has not passed its checks": {
			spec: upgrade("db-0"), before: all(lastSteps, annotate(v1alpha1.PendingChecksAnnotationPrefix+"db-2", `{"hooks":["check"]}`)), end: "Succeeded", calls: own, after: lists(allKept),
		},
		"a deletion that fails stays listed": {
			spec: upgrade("db-0"), before: all(onlyFirstIsLeft, answer("DeleteSnapshot db-1", errWait)), end: "Succeeded",
			calls: own + ", DeleteSnapshot db-0, DeleteSnapshot db-1, DeleteSnapshot db-2", after: lists(",nodeops-1,,"),
		},
		"a backup is never deleted": {
			spec: upgrade("db-0"), before: all(onlyFirstIsLeft, keeps("db-1", "backup")), end: "Succeeded", calls: own + ", DeleteSnapshot db-0, DeleteSnapshot db-2", after: lists(",,,"),
		},
	})
}

func TestSnapshotsAreNotDeletedOnAStaleReading(t *testing.T) {
	for stale, want := range map[bool]string{false: "DeleteSnapshot db-1", true: ""} {
		f := newFixture(t, upgrade("db-0"))
		snapshotter(f)
		edit(f, "db", func(dbc *v1alpha1.DatabaseCluster) {
			dbc.Annotations = map[string]string{v1alpha1.SnapshotAnnotationPrefix + "db-1": "nodeops-1"}
		})
		c, _, err := members.Loader{Live: f.Client, Drivers: []database.Driver{f.servers}}.Observe(t.Context(), f.dbc())
		f.Must(err)
		if stale {
			f.hold("db-0")
		}
		f.Must(c.DeleteSpentSnapshots(t.Context()))
		if got := strings.Join(f.calls, ", "); got != want {
			t.Errorf("stale=%t: the calls are %q, want %q", stale, got, want)
		}
	}
}
