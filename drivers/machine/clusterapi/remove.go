package clusterapi

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeops-dev/nodeops/drivers/machine"
	"github.com/nodeops-dev/nodeops/drivers/machine/internal/memo"
)

const markPrefix = "nodeops/"

// mark is the value of the annotations that this change puts on a Machine.
func (c *pass) mark() string { return markPrefix + c.Key }

// remove takes the lock, marks the Machine as the first to go, and lowers the
// replicas. Deleting it outright would have it replaced.
func (c *pass) remove(ctx context.Context, t *tracked) (machine.Step, error) {
	if err := c.lowerSet(ctx, t); err != nil {
		return machine.Step{}, err
	}
	m, err := c.fetch(ctx, t)
	switch {
	case err != nil:
		return machine.Step{}, err
	case t.Deleted:
		return machine.Step{Done: m == nil, Waiting: "Machine " + t.Name + " is being deleted"}, c.release(ctx, t.Name)
	case m == nil || m.deleting():
		t.Deleted = true
		return c.save()
	case c.lock != nil && !c.holds(t.Name):
		return c.awaitTurn()
	case c.lock != nil && !c.lock.Resized.IsZero():
		return c.awaitDeletion(ctx, m)
	}
	members, err := c.members(ctx, c.Pool)
	if err != nil {
		return machine.Step{}, err
	}
	pausing, marked := c.lock != nil && c.lock.Pauses, m.Annotations[deleteAnnotation] == c.mark()
	switch why := c.unsettled(members); {
	case why != "" && pausing:
		// Nothing settles while it is paused.
		return machine.Step{Waiting: why}, c.abandonRemoval(ctx, t)
	case why != "":
		return machine.Step{Waiting: why}, nil
	case pausing && marked:
		return c.shrinkPaused(ctx, t, m, members)
	case c.lock != nil && marked:
		return c.shrinking(c.resize(ctx, -1, &lock{Key: c.Key, Remove: t.Name, Resized: c.Now}))
	case c.lock == nil && c.pool.onDelete() && (c.pool.halted() || metav1.HasAnnotation(c.pool.ObjectMeta, pausedAnnotation)):
		// A Paused condition that is left from before would prove nothing of our own pause.
		return memo.Wait("MachineDeployment %s is paused", c.Pool)
	case c.lock == nil:
		if err := c.resize(ctx, 0, &lock{Key: c.Key, Remove: t.Name, Pauses: c.pool.onDelete()}); err != nil {
			return machine.Step{}, err
		}
	}
	// The decrement waits for the next pass, so that Cluster API's cache has the mark by then.
	return machine.Step{Waiting: "marking Machine " + t.Name + " for deletion"}, c.annotate(ctx, m, c.marks(m, t == c.Leaving))
}

func (c *pass) shrinking(err error) (machine.Step, error) {
	return machine.Step{Waiting: "MachineDeployment " + c.Pool + " has not scaled down yet"}, err
}

// marks spares a drained node Cluster API's own drain, which would wait for the pods that ours left.
func (c *pass) marks(m *capiMachine, drained bool) map[string]*string {
	marks := map[string]*string{deleteAnnotation: new(c.mark())}
	for _, skip := range []string{skipDrainAnnotation, skipVolumesAnnotation} {
		if drained && !metav1.HasAnnotation(m.ObjectMeta, skip) {
			marks[skip] = new(c.mark())
		}
	}
	return marks
}

// awaitDeletion deletes the Machine itself only if its set has seen the
// decrement and spent it on a Machine that something else was just deleting.
func (c *pass) awaitDeletion(ctx context.Context, m *capiMachine) (machine.Step, error) {
	all, err := list[machineSet](ctx, c.api, sets, labels.Set{deploymentLabel: c.Pool})
	if err != nil {
		return machine.Step{}, err
	}
	replicas := 0
	for _, set := range all {
		if set.Status.ObservedGeneration < set.Generation {
			return c.shrinking(nil)
		}
		replicas += set.Spec.Replicas
	}
	if replicas != c.pool.Spec.Replicas {
		return c.shrinking(nil)
	}
	if err := c.on(machines).Delete(ctx, m.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &m.UID}}); err != nil {
		return machine.Step{}, fmt.Errorf("delete Machine %s: %w", m.Name, err)
	}
	return memo.Wait("Machine %s is being deleted", m.Name)
}

// abandonRemoval takes back this change's marks, and then its lock.
func (c *pass) abandonRemoval(ctx context.Context, t *tracked) error {
	m, err := c.fetch(ctx, t)
	if err != nil {
		return err
	}
	if m != nil {
		ours := map[string]*string{}
		for name, value := range m.Annotations {
			if value == c.mark() {
				ours[name] = nil
			}
		}
		if err := c.annotate(ctx, m, ours); err != nil {
			return err
		}
	}
	return c.release(ctx, t.Name)
}
