package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

const podsOnEachNode = 10

// The contenders.
const (
	byFloor   = "floor"
	byNodeops = "nodeops"
	byKubectl = "kubectl"
)

// fleetRun is one drain, upgrade or cycle of a whole fleet, on a control plane of its own.
type fleetRun struct {
	contender          string
	nodes, concurrency int
	stop               time.Duration
	kind               v1alpha1.OperationType
	profiles           string

	awaitProfiles func() error

	took     time.Duration
	cpu      cpuTimes
	requests sandbox.Requests
	memory   mebibytes
}

func fleetBenchmark(flags *flag.FlagSet) func(context.Context) error {
	nodes := flags.Int("nodes", 1000, "Nodes in the fleet.")
	concurrency := flags.Int("concurrency", 50, "Nodes drained at once.")
	stops := flags.String("stop", "0s,10s", "How long pods take to stop, for each load.")
	contenders := flags.String("contenders", "floor,nodeops,kubectl", "Who drains. The first is what the others are compared to.")
	kind := flags.String("type", "Drain", "Drain, Upgrade or Cycle. Only nodeops runs the last two.")
	profiles := flags.String("profiles", "", "Directory for CPU profiles of the API server and the controller, from the first 20 seconds of nodeops.")
	growth := flags.Bool("growth", true, "Also have nodeops drain a tenth of the nodes, and compare the CPU time for each.")
	return func(ctx context.Context) error {
		for load := range strings.SplitSeq(*stops, ",") {
			stop, err := time.ParseDuration(load)
			if err != nil {
				return fmt.Errorf("-stop: %w", err)
			}
			var runs []*fleetRun
			kind := v1alpha1.OperationType(*kind)
			for contender := range strings.SplitSeq(*contenders, ",") {
				if contender == byNodeops || kind == v1alpha1.Drain {
					runs = append(runs, &fleetRun{contender: contender, kind: kind, nodes: *nodes, concurrency: *concurrency, stop: stop, profiles: *profiles})
				}
			}
			if *growth {
				runs = append(runs, &fleetRun{contender: byNodeops, kind: kind, nodes: max(*nodes/10, 1), concurrency: *concurrency, stop: stop})
			}
			for _, run := range runs {
				if err := run.measure(ctx); err != nil {
					return fmt.Errorf("%s on %d nodes: %w", run.contender, run.nodes, err)
				}
			}
			reportFleet(runs)
		}
		return nil
	}
}

func (f *fleetRun) measure(ctx context.Context) error {
	r, err := rig.Start(ctx, sandbox.Options{Audit: true})
	if err != nil {
		return err
	}
	defer r.Stop()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &testbed{Rig: r}
	if f.kind == v1alpha1.Cycle {
		s.machines = r.StartMachines()
		s.machines.IgnorePods = true
		defer s.machines.Close()
	}
	progress("%s: filling %d nodes with pods that stop in %s", f.contender, f.nodes, f.stop)
	if err := s.fill(ctx, f.nodes, podsOnEachNode, f.stop); err != nil {
		return err
	}
	drain, user, err := f.prepare(ctx, s)
	if s.controller != nil {
		defer s.controller.Kill()
	}
	if err != nil {
		return err
	}
	time.Sleep(2 * time.Second) // Let the control plane catch up.
	earlier, err := s.Requests(user)
	if err != nil {
		return err
	}
	before, err := s.cpuTimes()
	if err != nil {
		return err
	}
	start := time.Now()
	if err := drain(); err != nil {
		return err
	}
	f.took = time.Since(start)
	progress("%s: %.1f s", f.contender, f.took.Seconds())
	return f.collectResults(ctx, s, user, len(earlier), before)
}

// prepare returns what is timed, and whose requests it makes.
func (f *fleetRun) prepare(ctx context.Context, s *testbed) (drain func() error, user string, err error) {
	if f.contender == byNodeops {
		return f.prepareNodeops(ctx, s)
	}
	config, kubeconfig, err := s.User(f.contender, "system:masters")
	if err != nil {
		return nil, "", err
	}
	var one drainer
	switch f.contender {
	case byKubectl:
		one = func(ctx context.Context, node string) error {
			_, err := s.Kubectl(ctx, "", "--kubeconfig", kubeconfig, "drain", node, "--force")
			return err
		}
	case byFloor:
		bare, err := newFloorAs(ctx, config)
		if err != nil {
			return nil, "", err
		}
		one = bare.drain
	default:
		return nil, "", fmt.Errorf("-contenders takes %s, %s and %s", byFloor, byNodeops, byKubectl)
	}
	return func() error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(f.concurrency)
		for i := range f.nodes {
			group.Go(func() error { return one(ctx, fleetNode(i)) })
		}
		return group.Wait()
	}, f.contender, nil
}

func (f *fleetRun) prepareNodeops(ctx context.Context, s *testbed) (run func() error, user string, err error) {
	if err := s.Apply(ctx, rig.Path("config", "deployment", "flowschema.yaml")); err != nil {
		return nil, "", err
	}
	args := []string{"--leader-elect"}
	if f.profiles != "" {
		args = append(args, "--pprof-bind-address", profileAddress)
	}
	if s.machines != nil {
		args = append(args, s.machines.Args()...)
	}
	if _, err := s.InstallUpgrades(ctx); err != nil {
		return nil, "", err
	}
	s.controller, err = s.StartController(ctx, nil, args...)
	return func() error {
		if f.profiles != "" {
			f.awaitProfiles = s.profile(ctx, f.profiles)
		}
		return s.runRequest(ctx, rollFleet(f.kind, f.concurrency))
	}, rig.User, err
}

func (f *fleetRun) collectResults(ctx context.Context, s *testbed, user string, earlier int, before cpuTimes) error {
	after, err := s.cpuTimes()
	if err != nil {
		return err
	}
	f.cpu = after.since(before)
	if f.awaitProfiles != nil {
		if err := f.awaitProfiles(); err != nil {
			return err
		}
	}
	if s.controller != nil {
		if f.memory, err = peakMemory(s.controller.PID()); err != nil {
			return err
		}
	}
	if f.requests, err = s.Requests(user); err != nil {
		return err
	}
	f.requests = f.requests[earlier:]
	var left corev1.PodList
	if err := s.Client.List(ctx, &left, client.InNamespace("fleet"), client.Limit(1)); err != nil || len(left.Items) == 0 {
		return err
	}
	return fmt.Errorf("pod %s was left behind", left.Items[0].Name)
}

func reportFleet(runs []*fleetRun) {
	fmt.Printf("\n%s, with pods that stop in %s, %d nodes at once. Requests and CPU time are for each node.\n", runs[0].kind, runs[0].stop, runs[0].concurrency)
	rows := []string{"BY\tNODES\tTIME\tREADS\tEVICTIONS\tEVENTS\tOTHER WRITES\tALL CPU\tAPI SERVER\tETCD\tCONTROLLER\tPEAK MEMORY"}
	for _, f := range runs {
		each := func(count int) string { return fmt.Sprintf("%.1f", float64(count)/float64(f.nodes)) }
		cpu := func(used time.Duration) string { return fmt.Sprintf("%.0f ms", used.Seconds()*1000/float64(f.nodes)) }
		took := fmt.Sprintf("%.1f s", f.took.Seconds())
		if f.nodes == runs[0].nodes {
			took += fmt.Sprintf(" (%.2fx)", f.took.Seconds()/runs[0].took.Seconds())
		}
		writes := f.requests.Writes()
		evictions, events := writes.Count("", "pods/eviction"), writes.Count("", "events")
		row := []string{
			f.contender, fmt.Sprint(f.nodes), took, each(len(f.requests) - len(writes)), each(evictions), each(events), each(len(writes) - evictions - events),
			cpu(f.cpu.total()), cpu(f.cpu[sandbox.APIServer]), cpu(f.cpu[sandbox.Etcd]), "", "",
		}
		if f.contender == byNodeops {
			row[10], row[11] = cpu(f.cpu[controllerPart]), f.memory.String()
		}
		rows = append(rows, strings.Join(row, "\t"))
	}
	printTable(rows...)
	if i := slices.IndexFunc(runs, func(f *fleetRun) bool { return f.contender == byNodeops }); i >= 0 {
		runs[i].itemize()
	}
}

func (f *fleetRun) itemize() {
	counts := map[string]float64{}
	for _, request := range f.requests {
		counts[fmt.Sprintf("%s %s\t%d", request.Verb, request.Resource, request.Code)] += 1 / float64(f.nodes)
	}
	rows := []string{"REQUESTS OF NODEOPS\tREPLY\tFOR EACH NODE"}
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		if counts[kind] >= 0.05 {
			rows = append(rows, fmt.Sprintf("%s\t%.2f", kind, counts[kind]))
		}
	}
	printTable(rows...)
}
