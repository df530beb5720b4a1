package sandboxdb

import (
	"cmp"
	"context"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/testenv/fake/scyllamodel"
	"github.com/nodeops-dev/nodeops/internal/testenv/fake/scyllaoperatormodel"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
)

// AgentToken is what the model's agents ask for.
const AgentToken = "agent-s3cret"

// Scylla is a ring of model servers, each behind an agent and with a Service of
// its own, as scylla-operator arranges them.
type Scylla struct {
	*Database
	Ring *scyllamodel.Ring

	// operator is nil unless scylla-operator runs the ring.
	operator *scyllaoperatormodel.Operator
	// All are by member.
	servers, disks, pods sync.Map
}

// InstallScylla returns before the members have started.
func InstallScylla(ctx context.Context, cluster *sandbox.Cluster, options Options) (*Scylla, error) {
	options.Version = cmp.Or(options.Version, "2025.1.0")
	d, err := newDatabase(cluster, options)
	if err != nil {
		return nil, err
	}
	s := &Scylla{Database: d, Ring: scyllamodel.NewRing(scyllamodel.Options{Port: d.port, Token: AgentToken})}
	objects := []client.Object{&corev1.Secret{ObjectMeta: d.Meta(Name), StringData: map[string]string{"auth-token.yaml": "auth_token: " + AgentToken}}}
	for ordinal := range cmp.Or(options.Replicas, 3) {
		objects = append(objects, d.headless(Member(ordinal), appsv1.StatefulSetPodNameLabel, Member(ordinal)))
	}
	spec := v1alpha1.DatabaseClusterSpec{Scylla: &v1alpha1.ScyllaSpec{AgentTokenSecretName: Name, Port: int32(d.port)}}
	return s, d.install(ctx, "scylladb/scylla", spec, s.run, objects...)
}

// Server returns a member's latest process.
func (s *Scylla) Server(member string) *scyllamodel.Member {
	server, _ := s.servers.Load(member)
	return server.(*scyllamodel.Member)
}

func (s *Scylla) run(ctx context.Context, pod *sandbox.Instance) error {
	disk, err := s.Disk(ctx, pod.Pod.Name)
	if err != nil {
		return err
	}
	if earlier, _ := s.disks.Swap(pod.Pod.Name, disk); earlier != nil && earlier != disk {
		s.Ring.Wipe(pod.Pod.Name)
	}
	if versionOf(pod.Pod) == BrokenVersion {
		return errBrokenImage
	}
	start := s.Ring.Start
	if last, _ := s.pods.Load(pod.Pod.Name); last == pod.Pod.UID {
		start = s.Ring.Resume
	}
	server, err := start(pod.Pod.Name, pod.IP(), versionOf(pod.Pod))
	if err != nil {
		return err
	}
	defer server.Stop()
	s.servers.Store(pod.Pod.Name, server)
	s.pods.Store(pod.Pod.Name, pod.Pod.UID)
	server.Follow(ctx, pod.SetReady)
	return nil
}
