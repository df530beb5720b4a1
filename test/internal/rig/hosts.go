package rig

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/testenv/fake/machinemodel"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
)

// PoolLabel holds the name of the pool on every node that Hosts registers.
const PoolLabel = "pool"

// Pool says how the machines that are made in a pool come up.
type Pool struct {
	// Labels are also on the nodes that are added by hand.
	Labels  map[string]string
	Options []sandbox.NodeOption
	// Joining has a node register with the joining taint.
	Joining bool
	// NeverJoins keeps a machine from registering.
	NeverJoins bool
	// Name is the node's name, by default POOL-newN. A machine whose name is
	// taken registers once it is free.
	Name string
	// Boot is how long a machine takes to register.
	Boot time.Duration
}

// Counts counts the machines of a pool. Undrained counts those that were terminated while they ran pods.
type MachineCounts struct{ Made, Terminated, Undrained int }

// Hosts connects a model of a machine provider to the sandbox. A new machine registers a Node, and a
// terminated one becomes unreachable.
type Hosts struct {
	// IgnorePods leaves Undrained at zero. Counting it scans every pod, which would distort a benchmark of a large fleet.
	IgnorePods bool

	rig     *Rig
	ctx     context.Context
	cancel  context.CancelFunc
	booting sync.WaitGroup

	mu           sync.Mutex
	pools        map[string]Pool
	countsByPool map[string]MachineCounts
	names        map[string]string
	terminated   map[string]bool
}

// NewHosts returns hosts to give to a model by way of Events. Close them before the rig stops.
func (r *Rig) NewHosts() *Hosts {
	h := &Hosts{rig: r, pools: map[string]Pool{}, countsByPool: map[string]MachineCounts{}, names: map[string]string{}, terminated: map[string]bool{}}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	return h
}

// Close stops the machines that are still booting.
func (h *Hosts) Close() {
	h.cancel()
	h.booting.Wait()
}

// Events returns the callbacks to give to a provider's model.
func (h *Hosts) Events() machinemodel.Events {
	return machinemodel.Events{OnMade: h.made, OnTerminated: h.terminate}
}

// SetPool applies to the machines that are made from now on.
func (h *Hosts) SetPool(name string, pool Pool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pools[name] = pool
}

// Counts counts a pool's machines.
func (h *Hosts) Counts(pool string) MachineCounts {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.countsByPool[pool]
}

// Register adds the Node of a machine, such as one that a model has seeded.
func (h *Hosts) Register(ctx context.Context, m machinemodel.Machine, name string, options ...sandbox.NodeOption) (*corev1.Node, error) {
	labels := map[string]string{PoolLabel: m.Pool}
	if m.Zone != "" {
		labels[corev1.LabelTopologyZone] = m.Zone
	}
	h.mu.Lock()
	maps.Copy(labels, h.pools[m.Pool].Labels)
	h.names[m.ProviderID] = name
	h.mu.Unlock()
	return h.rig.AddNode(ctx, name, append([]sandbox.NodeOption{sandbox.NodeLabels(labels), sandbox.NodeProviderID(m.ProviderID)}, options...)...)
}

// Adopt links a machine to a Node that already exists, such as one that was restored.
func (h *Hosts) Adopt(providerID, name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.names[providerID] = name
}

func (h *Hosts) made(m machinemodel.Machine) {
	h.mu.Lock()
	pool, counts := h.pools[m.Pool], h.countsByPool[m.Pool]
	counts.Made++
	h.countsByPool[m.Pool] = counts
	h.mu.Unlock()
	if pool.NeverJoins {
		return
	}
	name, options := cmp.Or(pool.Name, fmt.Sprintf("%s-new%d", m.Pool, counts.Made)), slices.Clone(pool.Options)
	if pool.Joining {
		options = append(options, sandbox.NodeTaints(corev1.Taint{Key: v1alpha1.JoiningTaint, Effect: corev1.TaintEffectNoSchedule}))
	}
	register := func() (settled bool) {
		h.mu.Lock()
		terminated := h.terminated[m.ProviderID]
		h.mu.Unlock()
		if terminated {
			return true
		}
		_, err := h.Register(h.ctx, m, name, options...)
		if apierrors.IsAlreadyExists(err) {
			return false
		}
		h.logError(err)
		return true
	}
	if pool.Boot == 0 && register() {
		return
	}
	h.booting.Go(func() {
		for pause := pool.Boot; sleep(h.ctx, pause) && !register(); {
			pause = 100 * time.Millisecond
		}
	})
}

func (h *Hosts) terminate(m machinemodel.Machine) {
	h.mu.Lock()
	h.terminated[m.ProviderID] = true
	name := h.names[m.ProviderID]
	h.mu.Unlock()
	undrained, err := h.powerOff(m, name)
	h.logError(err)

	h.mu.Lock()
	defer h.mu.Unlock()
	counts := h.countsByPool[m.Pool]
	counts.Terminated++
	if undrained {
		counts.Undrained++
	}
	h.countsByPool[m.Pool] = counts
}

// powerOff makes the machine's node unreachable, and reports whether it still ran pods. It does not use the
// drain code to decide, since that is what is being tested.
func (h *Hosts) powerOff(m machinemodel.Machine, name string) (undrained bool, err error) {
	if name == "" {
		return false, nil
	}
	node := &corev1.Node{}
	if err := h.rig.Client.Get(h.ctx, client.ObjectKey{Name: name}, node); err != nil || node.Spec.ProviderID != m.ProviderID {
		return false, client.IgnoreNotFound(err)
	}
	var pods corev1.PodList
	if !h.IgnorePods {
		if err := h.rig.Client.List(h.ctx, &pods, client.MatchingFields{"spec.nodeName": name}); err != nil {
			return false, err
		}
	}
	unreachable := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnreachable })
	undrained = slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
		owner := metav1.GetControllerOf(&pod)
		_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
		stays := mirror || (owner != nil && owner.Kind == "DaemonSet")
		finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		graceOver := unreachable && pod.DeletionTimestamp != nil && !time.Now().Before(pod.DeletionTimestamp.Time)
		return !stays && !finished && !graceOver
	})
	return undrained, client.IgnoreNotFound(h.rig.SetUnreachable(h.ctx, name, true))
}

func (h *Hosts) logError(err error) {
	if err != nil && h.ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "rig: hosts:", err)
	}
}

// sleep reports whether the time passed before the context ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
