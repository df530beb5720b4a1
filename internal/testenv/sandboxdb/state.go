package sandboxdb

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/internal/testenv/fake/scyllamodel"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
)

// Saved is what a modelled database knows, and its Kubernetes objects do not.
type Saved struct {
	Port int `json:"port"`
	// Pods are those that each member's server last started in.
	Pods map[string]types.UID `json:"pods,omitempty"`

	Ring map[string]scyllamodel.Saved `json:"ring,omitempty"`
	// Operator is nil unless scylla-operator runs the ring.
	Operator *SavedOperator `json:"operator,omitempty"`

	Servers map[string]SavedServer `json:"servers,omitempty"`
	// Known are the hosts that orchestrator knows.
	Known []string `json:"known,omitempty"`
}

// SavedOperator is what the model of scylla-operator keeps in memory.
type SavedOperator struct {
	Upgrading bool `json:"upgrading,omitempty"`
}

// SavedServer is one MySQL server of an Orchestrated.
type SavedServer struct {
	Host           string `json:"host"`
	Version        string `json:"version"`
	Source         string `json:"source,omitempty"`
	ReadOnly       bool   `json:"readOnly,omitempty"`
	DowntimeOwner  string `json:"downtimeOwner,omitempty"`
	DowntimeReason string `json:"downtimeReason,omitempty"`
}

// Model is a database that can be saved and resumed.
type Model interface{ Save() *Saved }

// Save implements Model.
func (s *Scylla) Save() *Saved {
	saved := &Saved{Port: s.port, Pods: map[string]types.UID{}}
	// Pods come first: one that is noted has started, so the ring cannot show its predecessor.
	for member, uid := range s.pods.Range {
		saved.Pods[member.(string)] = uid.(types.UID)
	}
	saved.Ring = s.Ring.Save()
	if s.operator != nil {
		saved.Operator = &SavedOperator{Upgrading: s.operator.Upgrading.Load()}
	}
	return saved
}

// Save implements Model.
func (o *Orchestrated) Save() *Saved {
	o.mu.Lock()
	defer o.mu.Unlock()
	saved := &Saved{Port: o.port, Pods: map[string]types.UID{}, Servers: map[string]SavedServer{}, Known: slices.Sorted(maps.Keys(o.known))}
	for member, s := range o.disks {
		saved.Pods[member] = s.pod
		saved.Servers[member] = SavedServer{s.host, s.version, s.source, s.readOnly, s.downtimeOwner, s.downtimeReason}
	}
	return saved
}

// Resume serves a saved database. Call it before restoring the objects of its namespace.
func Resume(ctx context.Context, cluster *sandbox.Cluster, namespace string, saved *Saved) (Model, error) {
	if err := cluster.Client.Create(ctx, sharedVolume()); client.IgnoreAlreadyExists(err) != nil {
		return nil, err
	}
	d := &Database{Namespace: namespace, cluster: cluster, port: saved.Port}
	if saved.Ring != nil {
		s := &Scylla{Database: d, Ring: scyllamodel.NewRing(scyllamodel.Options{Port: d.port, Token: AgentToken})}
		s.Ring.Restore(saved.Ring)
		for member, uid := range saved.Pods {
			s.pods.Store(member, uid)
		}
		if saved.Operator != nil {
			s.operator = s.newOperator()
			s.operator.Upgrading.Store(saved.Operator.Upgrading)
		}
		d.serve(s.run)
		return s, nil
	}
	o := &Orchestrated{Database: d, disks: map[string]*modelServer{}, known: map[string]bool{}}
	for member, s := range saved.Servers {
		o.disks[member] = &modelServer{
			pod: saved.Pods[member], host: s.Host, version: s.Version, source: s.Source, readOnly: s.ReadOnly,
			downtimeOwner: s.DowntimeOwner, downtimeReason: s.DowntimeReason,
		}
	}
	for _, host := range saved.Known {
		o.known[host] = true
	}
	d.serve(o.run)
	return o, addOrchestratorNode(ctx, cluster)
}

func (d *Database) serve(run sandbox.Runtime) {
	d.unhook = d.cluster.Kubelets.Handle(func(pod *corev1.Pod) bool { return pod.Namespace == d.Namespace }, run)
}
