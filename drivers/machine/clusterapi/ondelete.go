package clusterapi

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeops-dev/nodeops/drivers/machine"
	"github.com/nodeops-dev/nodeops/drivers/machine/internal/memo"
)

// Under OnDelete a deployment has Machines in several sets, and takes every
// decrement from the oldest, whichever Machine is marked. So it is paused while
// both it and the marked Machine's own set are lowered, and wakes to find
// nothing to do.

func (c *pass) shrinkPaused(ctx context.Context, t *tracked, m *capiMachine, members []capiMachine) (machine.Step, error) {
	if !c.pool.halted() {
		return memo.Wait("MachineDeployment %s has not paused yet", c.Pool)
	}
	all, err := list[machineSet](ctx, c.api, sets, labels.Set{deploymentLabel: c.Pool})
	if err != nil {
		return machine.Step{}, err
	}
	sizes := map[string]int{}
	for _, member := range living(members) {
		sizes[member.Labels[setLabel]]++
	}
	own := slices.IndexFunc(all, func(set machineSet) bool { return set.Name == m.Labels[setLabel] })
	if own < 0 {
		return machine.Step{}, machine.Refuse("MachineDeployment %s has no MachineSet named %q", c.Pool, m.Labels[setLabel])
	}
	if slices.ContainsFunc(all, func(set machineSet) bool { return set.Spec.Replicas != sizes[set.Name] }) {
		return machine.Step{Waiting: "MachineDeployment " + c.Pool + " is scaling"}, c.abandonRemoval(ctx, t)
	}
	return c.shrinking(c.resize(ctx, -1, &lock{
		Key: c.Key, Remove: t.Name, Resized: c.Now,
		Pauses: true, Set: all[own].Name, SetReplicas: all[own].Spec.Replicas - 1,
	}))
}

// lowerSet can write an absolute value, since the set's only other writer is paused.
func (c *pass) lowerSet(ctx context.Context, t *tracked) error {
	if t.Deleted || !c.holds(t.Name) || c.lock.Set == "" {
		return nil
	}
	return c.patch(ctx, sets, c.lock.Set, patch{Spec: &patchSpec{Replicas: c.lock.SetReplicas}})
}
