package upgrading_test

import (
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
	"github.com/nodeops-dev/nodeops/phases/internal/operation"
	"github.com/nodeops-dev/nodeops/phases/internal/phasetest"
	"github.com/nodeops-dev/nodeops/phases/internal/upgrading"
)

const (
	reboot    = "reboot: true"
	toVersion = "version: v1.34.3"
	// These are the YAML fields of a Job's status.
	active   = "active: 1"
	complete = "conditions: [{type: Complete, status: 'True'}]"
	failed   = "conditions: [{type: Failed, status: 'True', lastTransitionTime: '2026-03-01T11:00:00Z'}]"
)

// fixture is an Upgrade of node a, which runs v1.33.0.
type fixture struct {
	*phasetest.Fixture
	node *corev1.Node
}

func newFixture(t *testing.T, upgrade string) fixture {
	f := fixture{Fixture: phasetest.NewFixture(t, "type: Upgrade, upgrade: {template: t, "+upgrade+"}")}
	f.node = f.Target("a")
	f.node.Status.NodeInfo.KubeletVersion = "v1.33.0"
	return f
}

// commit passes the point of no return, with a started Job that has the status.
func (f fixture) commit(status string) *batchv1.Job {
	job, record := f.Job("", status)
	f.Op.Committed, f.Op.Upgrade = true, &v1alpha1.UpgradeRecord{BootID: "first", Job: record}
	return job
}

func handlers(env *phasetest.Env) *upgrading.Handlers {
	return &upgrading.Handlers{Cluster: env.Cluster, Jobs: env.Jobs}
}

func TestAnUpgradeCommitsOnlyWithAReachableNodeAndASuspendedJob(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(fixture)
		want    string
	}{
		"all is well":             {func(f fixture) { f.Template() }, "Done"},
		"the node is unreachable": {func(f fixture) { f.Template(); f.node.Status.Conditions[0].Status = corev1.ConditionUnknown }, "Wait NodeUnreachable"},
		"the template is missing": {func(fixture) {}, "Failed TemplateNotFound"},
		"the node is gone":        {func(f fixture) { f.Remove(f.node) }, "Cancelled TargetGone"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, reboot)
			c.arrange(f)
			env := f.Check(c.want, func(env *phasetest.Env) operation.Handler { return handlers(env).CreateUpgradeJob })
			if strings.HasPrefix(c.want, "Wait") && len(f.Op.Blockers) != 1 {
				t.Errorf("the blockers are %+v", f.Op.Blockers)
			}
			if c.want != "Done" {
				return
			}
			record := f.Op.Upgrade
			if unstarted, err := env.Jobs.Unstarted(t.Context(), *record.Job); err != nil || !unstarted || record.BootID != "first" || record.FromVersion != "v1.33.0" {
				t.Errorf("recorded %+v, and the Job is unstarted: %t (%v)", record, unstarted, err)
			}
		})
	}
}

func TestRunUpgrade(t *testing.T) {
	rebooted := func(f fixture) { f.node.Status.NodeInfo.BootID = "second" }
	upgraded := func(f fixture) { f.node.Status.NodeInfo.KubeletVersion = "v1.34.3" }
	for name, c := range map[string]struct {
		upgrade string
		arrange func(fixture)
		want    string
	}{
		"the Job runs":                       {reboot, func(f fixture) { f.commit(active) }, "Wait JobRunning: the upgrade's Job is running"},
		"it has rebooted the node":           {reboot, func(f fixture) { f.JobPod(f.commit(active).Name, "phase: Running"); rebooted(f) }, "Done"},
		"it has ended with no reboot":        {reboot, func(f fixture) { f.commit(complete) }, "Wait AwaitingProof: the Job has ended, but the node has not rebooted"},
		"it has changed the version":         {toVersion, func(f fixture) { f.commit(complete); upgraded(f) }, "Done"},
		"its pod is not Ready":               {reboot, func(f fixture) { f.commit("active: 1, ready: 0") }, "Wait see kubectl describe pods"},
		"it still runs at the new version":   {toVersion, func(f fixture) { f.commit(active); upgraded(f) }, "Wait JobRunning"},
		"it has ended at the old version":    {toVersion, func(f fixture) { f.commit(complete) }, "Wait the kubelet reports v1.33.0, not v1.34.3"},
		"it has failed":                      {reboot, func(f fixture) { f.commit(failed) }, "Failed JobFailed: the upgrade's Job failed"},
		"its pod was lost":                   {toVersion, func(f fixture) { f.commit(failed) }, "Failed the upgrade's pod was lost"},
		"it was deleted":                     {toVersion, func(f fixture) { f.Remove(f.commit(active)) }, "Failed was deleted before the node showed the upgrade"},
		"it was deleted after the upgrade":   {toVersion, func(f fixture) { f.Remove(f.commit(active)); upgraded(f) }, "Done"},
		"its record was removed":             {reboot, func(f fixture) { f.commit(active); f.Op.Upgrade = nil }, "Failed status.upgrade.job was removed"},
		"the node rebooted before its start": {reboot, func(f fixture) { f.commit(active); f.Op.Pass.JobUnstarted = true; rebooted(f) }, "Checkpoint"},
		"the node was deleted":               {reboot, func(f fixture) { f.commit(active); f.Remove(f.node) }, "Failed TargetGone"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.upgrade)
			c.arrange(f)
			f.Check(c.want, func(env *phasetest.Env) operation.Handler { return handlers(env).RunUpgrade })
			if c.want == "Checkpoint" && f.Op.Upgrade.BootID != "second" {
				t.Errorf("recorded %+v", f.Op.Upgrade)
			}
		})
	}
}

func TestUpgradeStarted(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(fixture)
		want    bool
	}{
		"before the commit":    {func(fixture) {}, false},
		"the Job is suspended": {func(f fixture) { f.commit("").Spec.Suspend = new(true) }, false},
		"the Job runs":         {func(f fixture) { f.commit(active) }, true},
		"the Job is gone":      {func(f fixture) { f.Remove(f.commit("")) }, true},
		"the record is gone":   {func(f fixture) { f.Op.Committed = true }, true},
	} {
		f := newFixture(t, reboot)
		c.arrange(f)
		started, err := handlers(f.Env()).UpgradeStarted(t.Context(), f.Op)
		if err != nil || started != c.want || f.Op.Pass.JobUnstarted != (f.Op.Committed && !c.want) {
			t.Errorf("%s: got %t, %+v and %v", name, started, f.Op.Pass, err)
		}
	}
}

func TestWithdrawUpgradeJob(t *testing.T) {
	running := func(f fixture) { f.JobPod(f.commit(active).Name, "phase: Running") }
	for name, c := range map[string]struct {
		arrange  func(fixture)
		want     string
		jobsLeft int
	}{
		"there is none":                     {func(fixture) {}, "Done", 0},
		"it is suspended, and not recorded": {func(f fixture) { f.commit("").Spec.Suspend, f.Op.Upgrade = new(true), nil }, "Done", 0},
		"it has no pod yet":                 {func(f fixture) { f.commit("") }, "Pending it is being deleted", 0},
		"it runs":                           {running, "Kept stopping an upgrade halfway", 1},
		"it seems to run, in a later phase": {func(f fixture) { running(f); f.Op.Pass.Interrupted = false }, "Done", 1},
		"its node is gone":                  {func(f fixture) { running(f); f.Remove(f.node) }, "Done", 0},
		"it has failed":                     {func(f fixture) { f.commit(failed) }, "Done", 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, reboot)
			f.Op.Pass.Interrupted = true
			c.arrange(f)
			env := f.Env()
			f.Expect(c.want, phasetest.Undo(handlers(env).WithdrawUpgradeJob))
			var jobs batchv1.JobList
			if f.Must(env.Live.List(t.Context(), &jobs)); len(jobs.Items) != c.jobsLeft {
				t.Errorf("%d Jobs are left, want %d", len(jobs.Items), c.jobsLeft)
			}
		})
	}
}

func TestSkipIfUpToDate(t *testing.T) {
	failedBefore := func(f fixture) { marks.PutHold(f.node, f.Op.NewHold(marks.Failed)) }
	for name, c := range map[string]struct {
		upgrade string
		arrange func(fixture)
		want    string
	}{
		"another version":               {toVersion, func(fixture) {}, "Done"},
		"the same version":              {"version: v1.33.0", func(fixture) {}, "UpToDate node a already runs v1.33.0"},
		"the same, with a reboot":       {"version: v1.33.0, " + reboot, func(fixture) {}, "Done"},
		"the same, after a failure":     {"version: v1.33.0", failedBefore, "Recovered"},
		"that failure's Job still runs": {"version: v1.33.0", func(f fixture) { failedBefore(f); f.Job("", active) }, "Wait an earlier upgrade still runs"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.upgrade)
			c.arrange(f)
			f.Check(c.want, func(env *phasetest.Env) operation.Handler { return handlers(env).SkipIfUpToDate })
			if got := f.Op.EarlierFailure().ChecksOnly; got != (c.want == "Recovered") {
				t.Errorf("checksOnly is %t", got)
			}
		})
	}
}

func TestOnlyAnUpgradeThatKnowsOfAFailureClearsThePendingChecks(t *testing.T) {
	const key = v1alpha1.PendingChecksAnnotationPrefix + "node"
	for _, earlier := range []*v1alpha1.EarlierFailure{nil, {}} {
		f := newFixture(t, reboot)
		f.commit(complete)
		f.node.Annotations, f.Op.Upgrade.EarlierFailure = map[string]string{key: `{"hooks":["smoke"]}`}, earlier
		env := f.Check("Done", func(env *phasetest.Env) operation.Handler {
			return operation.AsGuardCheck(handlers(env).ClearPassedChecks)
		})
		if _, listed := env.Node("a").Annotations[key]; listed != (earlier == nil) {
			t.Errorf("after the failure %v, the checks are listed: %t", earlier, listed)
		}
	}
}
