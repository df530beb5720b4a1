package clusterapi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	busyInterval = 50 * time.Millisecond
	idleInterval = 250 * time.Millisecond
)

// run takes each object one step further per round, so that clients see every
// state in between.
func (m *Model) run(ctx context.Context) {
	for interval := idleInterval; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		busy, err := m.reconcile(ctx)
		if err != nil && ctx.Err() == nil {
			m.t.Logf("Cluster API model: %v", err)
		}
		if interval = idleInterval; busy {
			interval = busyInterval
		}
	}
}

func (m *Model) reconcile(ctx context.Context) (busy bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.paused {
		return false, nil
	}
	deployments, err := m.list(ctx, "machinedeployments", "")
	if err != nil {
		return false, err
	}
	for _, deployment := range deployments {
		steps, err := m.plan(ctx, &deployment)
		for _, step := range steps {
			err = errors.Join(err, step())
		}
		if busy = busy || len(steps) > 0; err != nil {
			return busy, err
		}
	}
	return busy, nil
}

func (m *Model) plan(ctx context.Context, deployment *object) (steps []func() error, err error) {
	pool := deployment.GetName()
	set, err := m.Resource("machinesets").Get(ctx, pool, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if replicas := number(deployment, "spec", "replicas"); replicas != number(set, "spec", "replicas") {
		return append(steps, func() error { return m.scale(ctx, "machinesets", pool, replicas) }), nil
	}
	machines, err := m.list(ctx, "machines", pool)
	if err != nil {
		return nil, err
	}
	steps = m.planSet(ctx, set, machines)
	for _, machine := range machines {
		switch {
		case machine.GetDeletionTimestamp() != nil:
			steps = append(steps, func() error { return m.finalize(ctx, &machine) })
		case text(&machine, "spec", "providerID") == "":
			steps = append(steps, func() error { return m.provision(ctx, &machine) })
		}
	}
	return steps, nil
}

// planSet follows the MachineSet controller: Machines that are being deleted
// still count, and are the first choice for deletion, before the marked ones.
func (m *Model) planSet(ctx context.Context, set *object, machines []object) (steps []func() error) {
	surplus := len(machines) - int(number(set, "spec", "replicas"))
	for range -surplus {
		steps = append(steps, func() error {
			machine, err := m.createMachine(ctx, set.GetName(), text(set, "spec", "template", "spec", "failureDomain"))
			if err == nil {
				m.RecordMade(describe(machine))
			}
			return err
		})
	}
	slices.SortStableFunc(machines, func(a, b object) int { return deletionRank(&a) - deletionRank(&b) })
	for _, machine := range machines[:max(surplus, 0)] {
		if machine.GetDeletionTimestamp() == nil {
			steps = append(steps, func() error { return m.Resource("machines").Delete(ctx, machine.GetName(), metav1.DeleteOptions{}) })
		}
	}
	if number(set, "status", "observedGeneration") != set.GetGeneration() {
		steps = append(steps, func() error {
			return m.patch(ctx, "machinesets", set.GetName(), fmt.Sprintf(`{"status": {"observedGeneration": %d}}`, set.GetGeneration()), "status")
		})
	}
	return steps
}

func deletionRank(machine *object) int {
	if machine.GetDeletionTimestamp() != nil {
		return 0
	}
	if _, marked := machine.GetAnnotations()[deleteAnnotation]; marked {
		return 1
	}
	return 2
}

func (m *Model) finalize(ctx context.Context, machine *object) error {
	if !m.ended[machine.GetName()] {
		m.ended[machine.GetName()] = true
		m.RecordTerminated(describe(machine))
	}
	return m.patch(ctx, "machines", machine.GetName(), `{"metadata": {"finalizers": null}}`)
}
