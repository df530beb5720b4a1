package crash_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/machine/webhook"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

var (
	_ = tell("Upgrade", upgradeStory)
	_ = tell("Join", joinStory)
	_ = tell("Decommission", decommissionStory)
	_ = tell("Cycle", cycleStory)
	_ = tell("Cycle without surge", cycleWithoutSurgeStory)
)

// machines are shared, since provider IDs must differ across the cluster.
var machines = sync.OnceValue(func() *rig.Machines { return cluster.StartMachines() })

// neverVerified fails an operation whose node is Ready, before that enters service.
const neverVerified = "timeouts: {Verifying: 1s}, hooks: [{name: verify, at: BeforeService, approval: {}}]"

func onlyIf(condition bool, spec string) string {
	if condition {
		return spec
	}
	return ""
}

func upgradeStory(s *scene, end ending) client.Object {
	node := s.Node("a")
	s.Run(s.Pod("app", node))
	op := s.Operate("{type: Upgrade, node: %s, upgrade: {template: script, version: v1.34.9}}", node)
	s.runsOnce(op, node, end, func() bool { return op.Status.Committed })
	return op
}

func joinStory(s *scene, end ending) client.Object {
	op := s.Operate("{type: Join, pool: %s, %s}", s.Name, onlyIf(end == fails, neverVerified))
	s.countMachines(op, rig.Pool{Joining: true}, rig.Tally{Made: 1}, rig.Tally{Made: 1, Terminated: 1})
	return op
}

func decommissionStory(s *scene, end ending) client.Object {
	node := s.oldMachine()
	op := s.Operate("{type: Decommission, node: %s, hooks: [{name: wipe, at: BeforeTerminate, job: {template: script}}]}", node)
	s.runsOnce(op, node, end, func() bool { return op.Status.Phase != api.PhaseCancelled })
	s.countMachines(op, rig.Pool{}, rig.Tally{Terminated: 1}, rig.Tally{})
	return op
}

func cycleStory(s *scene, end ending) client.Object {
	op := s.Operate("{type: Cycle, node: %s, %s}", s.oldMachine(), onlyIf(end == fails, neverVerified))
	s.countMachines(op, rig.Pool{Joining: true}, rig.Tally{Made: 1, Terminated: 1}, rig.Tally{Made: 1, Terminated: 1})
	return op
}

// cycleWithoutSurgeStory has the replacement reuse the name, or fail past the point of no return.
func cycleWithoutSurgeStory(s *scene, end ending) client.Object {
	node := s.oldMachine()
	op := s.Operate("{type: Cycle, node: %s, cycle: {surge: false}, %s}", node, onlyIf(end == fails, "timeouts: {AwaitingReady: 1s}"))
	s.countMachines(op, rig.Pool{Name: node, NeverJoins: end == fails}, rig.Tally{Made: 1, Terminated: 1}, rig.Tally{Made: 1, Terminated: 2})
	return op
}

func (s *scene) oldMachine() string {
	node := s.Machine(machines(), "a", "")
	s.Run(s.Pod("app", node))
	return node
}

// runsOnce installs the template "script", which fails if the story does. It
// never runs twice or under a pod, and has run at the end if mustHaveRun says so.
func (s *scene) runsOnce(op *api.NodeOperation, node string, end ending, mustHaveRun func() bool) {
	upgrades := s.NewUpgrades(s.Name)
	s.Must(upgrades.Install(s.T.Context(), "script", func(ctx context.Context, run rig.Run) error {
		if s.Client.Get(ctx, client.ObjectKey{Namespace: s.Name, Name: "app"}, &corev1.Pod{}) == nil {
			s.T.Errorf("the Job of %s runs on a node that has not been drained", run.Operation)
		}
		if end == fails {
			return errors.New("the script failed")
		}
		return upgrades.Upgrade(ctx, run)
	}))
	s.atEnd = append(s.atEnd, func() error {
		if runs := upgrades.Runs("script", node); runs > 1 || (runs == 0 && mustHaveRun()) {
			return fmt.Errorf("the Job of %s ran %d times", op.Name, runs)
		}
		var jobs batchv1.JobList
		s.Must(s.Client.List(s.T.Context(), &jobs, client.InNamespace(s.Name)))
		if slices.ContainsFunc(jobs.Items, func(job batchv1.Job) bool { return *job.Spec.Suspend }) {
			return errors.New("a Job that never ran is left behind")
		}
		return nil
	})
}

func (s *scene) provide(pool rig.Pool) {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	build := webhook.Flags(flags)
	s.Must(flags.Parse(machines().Model.Args()))
	var err error
	s.options.Provider, err = build(s.T.Context(), nil)
	s.Must(err)
	s.Pool(machines().Hosts, pool)
}

// countMachines gives the scene a provider, and the tallies that success and failure must end with.
func (s *scene) countMachines(op *api.NodeOperation, pool rig.Pool, succeeded, failed rig.Tally) {
	s.provide(pool)
	s.always = append(s.always, func() error {
		if tally := machines().Tally(s.Name); tally.Made > 1 || tally.Undrained > 0 {
			return fmt.Errorf("machines: %+v", tally)
		}
		return nil
	})
	s.atEnd = append(s.atEnd, s.everyMachineHasItsNode, func() error {
		got, kept := machines().Tally(s.Name), 0
		want := map[api.Phase]rig.Tally{api.PhaseSucceeded: succeeded, api.PhaseFailed: failed}[op.Status.Phase]
		if op.Status.Phase == api.PhaseCancelled {
			if replacement := op.Status.Replacement; replacement != nil && replacement.Fate == api.FateKept {
				kept = 1
			}
			want = rig.Tally{Made: got.Made, Terminated: got.Made - kept}
		}
		if got != want || len(op.Status.Leftovers) != kept {
			return fmt.Errorf("machines: %+v, want %+v; leftovers: %v, want %d", got, want, op.Status.Leftovers, kept)
		}
		return nil
	})
}

func (s *scene) everyMachineHasItsNode() error {
	var registered []string
	for _, node := range s.nodes() {
		registered = append(registered, node.Spec.ProviderID)
		s.Must(rig.Pristine(&node))
	}
	running := machines().Model.Members(s.Name)
	slices.Sort(registered)
	if slices.Sort(running); !slices.Equal(running, registered) {
		return fmt.Errorf("the pool has %v, and the nodes have %v", running, registered)
	}
	return nil
}
