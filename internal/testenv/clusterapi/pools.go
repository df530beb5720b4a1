package clusterapi

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeops-dev/nodeops/internal/testenv/fake/machinemodel"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
)

// MachineName returns the name of the Machine that has the provider ID.
func MachineName(providerID string) string { return path.Base(providerID) }

// AddPool creates a MachineDeployment, and returns its Machines. The caller registers their Nodes.
func (c *Cluster) AddPool(pool string, replicas int) []machinemodel.Machine {
	c.t.Helper()
	return c.seed(pool, func() { c.Create(DeploymentYAML(pool, strconv.Itoa(replicas))) })
}

// Resize sets a pool's replicas, and returns its Machines. Those that it adds do not count as made.
func (c *Cluster) Resize(pool string, replicas int) []machinemodel.Machine {
	c.t.Helper()
	return c.seed(pool, func() { c.Patch("machinedeployments", pool, fmt.Sprintf(`{"spec": {"replicas": %d}}`, replicas)) })
}

func (c *Cluster) seed(pool string, create func()) (machines []machinemodel.Machine) {
	c.t.Helper()
	c.setSeeding(pool, true)
	defer c.setSeeding(pool, false)
	create()
	for _, id := range c.Members(pool) {
		machines = append(machines, machinemodel.Machine{ProviderID: id, Pool: pool})
	}
	return machines
}

func (c *Cluster) setSeeding(pool string, seeding bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seeding[pool] = seeding
}

func (c *Cluster) recordStarted(m machinemodel.Machine) {
	c.mu.Lock()
	seeding := c.seeding[m.Pool]
	c.mu.Unlock()
	if !seeding {
		c.RecordMade(m)
	}
}

// Outdate gives the pool the OnDelete strategy and a new template.
func (c *Cluster) Outdate(pool string) {
	c.t.Helper()
	c.Patch("machinedeployments", pool, `{"spec": {"rollout": {"strategy": {"type": "OnDelete"}}}}`)
	c.ChangeTemplate(pool)
}

// ChangeTemplate gives the pool a new template, and waits until Cluster API reports its Machines as outdated.
func (c *Cluster) ChangeTemplate(pool string) {
	c.t.Helper()
	c.mu.Lock()
	c.revisions++
	template := fmt.Sprint("revision-", c.revisions)
	c.mu.Unlock()
	old := c.Members(pool)
	// Under OnDelete, Cluster API shrinks an outdated set to its status.replicas, and so deletes the Machines that it has not counted yet.
	sandbox.Eventually(c.t, func() error {
		if counted := number(c.Get("machinedeployments", pool), "status", "replicas"); counted != int64(len(old)) {
			return fmt.Errorf("pool %s counts %d of its %d Machines", pool, counted, len(old))
		}
		return nil
	})
	c.Create(machineTemplateYAML(template))
	c.Patch("machinedeployments", pool, fmt.Sprintf(`{"spec": {"template": {"spec": {"infrastructureRef": {"name": %q}}}}}`, template))
	for _, id := range old {
		c.AwaitCondition("machines", MachineName(id), "UpToDate", "NotUpToDate")
	}
}

// AwaitCondition waits until an object has the condition, with the text in the string "STATUS REASON MESSAGE".
func (c *Cluster) AwaitCondition(resource, name, conditionType, text string) {
	c.t.Helper()
	sandbox.Eventually(c.t, func() error {
		conditions, _, _ := unstructured.NestedSlice(c.Get(resource, name).Object, "status", "conditions")
		for _, item := range conditions {
			condition := item.(map[string]any)
			if condition["type"] == conditionType && strings.Contains(fmt.Sprint(condition["status"], " ", condition["reason"], " ", condition["message"]), text) {
				return nil
			}
		}
		return fmt.Errorf("%s %s has no condition %s with %q: %v", resource, name, conditionType, text, conditions)
	})
}

// Replicas returns the pool's spec.replicas.
func (c *Cluster) Replicas(pool string) int {
	c.t.Helper()
	return int(number(c.Get("machinedeployments", pool), "spec", "replicas"))
}

// Members waits until the pool has stopped scaling, and returns the provider IDs of its Machines, oldest first.
func (c *Cluster) Members(pool string) (ids []string) {
	c.t.Helper()
	err := sandbox.Await(context.Background(), func() (err error) {
		ids, err = c.settledMembers(context.Background(), pool)
		return err
	})
	if err != nil {
		c.t.Fatalf("%v\nCluster API's log ends:\n%s", err, c.management.controllers.LogTail())
	}
	return ids
}

func (c *Cluster) settledMembers(ctx context.Context, pool string) (ids []string, err error) {
	deployment, err := c.Resource("machinedeployments").Get(ctx, pool, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	inPool := metav1.ListOptions{LabelSelector: deploymentLabel + "=" + pool}
	sets, err := c.Resource("machinesets").List(ctx, inPool)
	if err != nil {
		return nil, err
	}
	var inSets int64
	for _, set := range sets.Items {
		inSets += number(&set, "spec", "replicas")
	}
	machines, err := c.Resource("machines").List(ctx, inPool)
	if err != nil {
		return nil, err
	}
	if replicas := number(deployment, "spec", "replicas"); inSets != replicas || len(machines.Items) != int(replicas) {
		return nil, fmt.Errorf("pool %s has %d replicas, its MachineSets have %d, and there are %d Machines", pool, replicas, inSets, len(machines.Items))
	}
	slices.SortStableFunc(machines.Items, func(a, b unstructured.Unstructured) int {
		return a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time)
	})
	for _, machine := range machines.Items {
		id := text(&machine, "spec", "providerID")
		if id == "" || machine.GetDeletionTimestamp() != nil {
			return nil, fmt.Errorf("the Machine %s is still %s", machine.GetName(), text(&machine, "status", "phase"))
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// Leftovers lists the annotations that nodeops should have removed from a pool's MachineDeployment and Machines.
func (c *Cluster) Leftovers(pool string) (left []string) {
	c.t.Helper()
	machines, err := c.Resource("machines").List(context.Background(), metav1.ListOptions{LabelSelector: deploymentLabel + "=" + pool})
	c.must(err)
	for _, object := range append(machines.Items, *c.Get("machinedeployments", pool)) {
		for key, value := range object.GetAnnotations() {
			ours := strings.HasPrefix(key, "nodeops.dev/") || strings.HasPrefix(value, "nodeops")
			if ours && key != "nodeops.dev/launched-by" && object.GetDeletionTimestamp() == nil {
				left = append(left, fmt.Sprintf("%s %s has %s=%s", object.GetKind(), object.GetName(), key, value))
			}
		}
	}
	return left
}
