package clusterapi

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// lockAnnotation is on a MachineDeployment while a change resizes it. It is
// written in the same patch as the replicas, so it proves that the patch
// happened. It also keeps other changes out, whose new Machine could not be told
// from this one's, and whose increment would cancel this one's decrement.
const lockAnnotation = "nodeops.dev/resizing"

type lock struct {
	Key string `json:"key"`
	// Remove names the Machine that is leaving. It is empty when one is added.
	Remove string `json:"remove,omitempty"`
	// Resized is when the replicas were changed, once they have been.
	Resized time.Time `json:"resized,omitzero"`
	Before  baseline  `json:"before,omitzero"`
	// Pauses says that the deployment is paused for as long as this lock is held.
	Pauses bool `json:"pauses,omitempty"`
	// Set is the MachineSet that is then lowered by hand, to SetReplicas.
	Set         string `json:"set,omitempty"`
	SetReplicas int    `json:"setReplicas,omitempty"`
}

// baseline tells the Machines that existed at one moment from later ones,
// without growing with the deployment. Creation times have whole seconds.
type baseline struct {
	Newest time.Time `json:"newest,omitzero"`
	// Peers are the Machines that were created in that second.
	Peers []string `json:"peers,omitempty"`
}

func baselineOf(members []capiMachine) baseline {
	var b baseline
	for _, m := range members {
		if m.CreationTimestamp.After(b.Newest) {
			b = baseline{Newest: m.CreationTimestamp.Time}
		}
		if m.CreationTimestamp.Time.Equal(b.Newest) {
			b.Peers = append(b.Peers, m.Name)
		}
	}
	return b
}

func (b baseline) lacks(m capiMachine) bool {
	return !m.CreationTimestamp.Time.Before(b.Newest) && !slices.Contains(b.Peers, m.Name)
}

func (d *deployment) lock() (*lock, error) {
	value, ok := d.Annotations[lockAnnotation]
	if !ok {
		return nil, nil
	}
	var l lock
	if err := json.Unmarshal([]byte(value), &l); err != nil {
		return nil, fmt.Errorf("read annotation %s of MachineDeployment %s: %w", lockAnnotation, d.Name, err)
	}
	return &l, nil
}

// holds reports whether this change has the lock, to remove that Machine or, with no name, to add one.
func (c *pass) holds(remove string) bool {
	return c.lock != nil && c.lock.Key == c.Key && c.lock.Remove == remove
}

// resize replaces the lock and changes the replicas, unless the deployment has
// changed since it was read.
func (c *pass) resize(ctx context.Context, by int, l *lock) error {
	p := patch{Metadata: patchMetadata{ResourceVersion: c.pool.ResourceVersion, Annotations: map[string]*string{lockAnnotation: nil}}}
	if l != nil {
		encoded, err := json.Marshal(l)
		if err != nil {
			return err
		}
		p.Metadata.Annotations[lockAnnotation] = new(string(encoded))
	}
	if l != nil && l.Pauses {
		p.Metadata.Annotations[pausedAnnotation] = new(c.mark())
	} else if c.pool.Annotations[pausedAnnotation] == c.mark() {
		p.Metadata.Annotations[pausedAnnotation] = nil
	}
	if by != 0 {
		p.Spec = &patchSpec{Replicas: c.pool.Spec.Replicas + by}
	}
	return c.patch(ctx, deployments, c.Pool, p)
}

func (c *pass) release(ctx context.Context, remove string) error {
	if !c.holds(remove) {
		return nil
	}
	return c.resize(ctx, 0, nil)
}

// unsettled says why Cluster API might answer a resize with a Machine other than the intended one.
func (c *pass) unsettled(members []capiMachine) string {
	alive := living(members)
	marked := find(alive, func(m capiMachine) bool {
		return metav1.HasAnnotation(m.ObjectMeta, deleteAnnotation) && m.Annotations[deleteAnnotation] != c.mark()
	})
	switch {
	case rollingOut(members) && !c.pool.onDelete():
		return fmt.Sprintf("MachineDeployment %s has a rollout to finish", c.Pool)
	case len(alive) != c.pool.Spec.Replicas:
		return fmt.Sprintf("MachineDeployment %s is scaling", c.Pool)
	case marked != nil:
		return fmt.Sprintf("Machine %s is marked with %s, and would be removed first", marked.Name, deleteAnnotation)
	}
	return ""
}
