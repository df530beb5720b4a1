package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

func memoryBenchmark(flags *flag.FlagSet) func(context.Context) error {
	nodes := flags.Int("nodes", 5000, "Nodes in the cluster.")
	pods := flags.Int("pods", podsOnEachNode, "Pods on each node.")
	labels := flags.Int("labels", 30, "Labels on each node.")
	all := flags.Bool("all", true, "Also drain every node by one request.")
	profiles := flags.String("profiles", "", "Directory for a heap profile of each controller, taken after its peak is read.")
	return func(ctx context.Context) error {
		r, err := rig.Start(ctx, sandbox.Options{})
		if err != nil {
			return err
		}
		defer r.Stop()
		s := &testbed{Rig: r}
		rows := []string{"THE CONTROLLER\tPEAK MEMORY\tTIME\tITS CPU TIME"}
		// Each has a new controller, whose peak includes its start.
		measureMemory := func(name string, work func() error) {
			if err == nil {
				var row string
				row, err = s.measureMemory(ctx, work, *profiles, fmt.Sprintf("heap-%d.pprof", len(rows)))
				rows = append(rows, name+"\t"+row)
				progress("%s: %s", name, row)
			}
		}
		idle := func() error { time.Sleep(5 * time.Second); return nil }
		drainOne := func(node string) func() error {
			return func() error {
				return errors.Join(s.drainByOperation(ctx, node), s.returnByOperation(ctx, node), idle())
			}
		}
		_, err = s.AddNode(ctx, "only")
		measureMemory("draining the only node", drainOne("only"))
		if err == nil {
			progress("filling %d nodes", *nodes)
			err = s.fill(ctx, *nodes, *pods, 0, cloudNode(*labels))
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go s.sendHeartbeats(ctx, *nodes)
		measureMemory("draining one node", drainOne(fleetNode(0)))
		if *all {
			measureMemory(fmt.Sprintf("draining all %d by one request", *nodes), func() error { return s.runRequest(ctx, drainFleet(50)) })
			measureMemory("starting with all of that history", idle)
		}
		printTable(rows...)
		return err
	}
}

func (s *testbed) measureMemory(ctx context.Context, work func() error, profiles, profileName string) (row string, err error) {
	var args []string
	if profiles != "" {
		args = []string{"--pprof-bind-address", profileAddress}
	}
	if s.controller, err = s.StartController(ctx, nil, args...); err != nil {
		return "", err
	}
	defer s.controller.Kill()
	start := time.Now()
	if err := work(); err != nil {
		return "", err
	}
	peak, err := peakMemory(s.controller.PID())
	if err != nil {
		return "", err
	}
	used, err := cpuTime(s.controller.PID())
	row = fmt.Sprintf("%s\t%.1f s\t%.1f s", peak, time.Since(start).Seconds(), used.Seconds())
	if err == nil && profiles != "" {
		err = download(ctx, http.DefaultClient, "http://"+profileAddress+"/debug/pprof/heap?gc=1", filepath.Join(profiles, profileName))
	}
	return row, err
}
