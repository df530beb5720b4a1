package sandboxdb

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/internal/testenv/fake/scyllamodel"
	"github.com/nodeops-dev/nodeops/internal/testenv/fake/scyllaoperatormodel"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
)

// InstallOperatorCRDs defines scylla-operator's kinds, and waits until the API server serves them.
func InstallOperatorCRDs(ctx context.Context, c client.Client) error {
	if err := scyllaoperatormodel.InstallCRDs(ctx, c); err != nil {
		return err
	}
	for _, kind := range []schema.GroupVersionKind{scyllaoperatormodel.Cluster, scyllaoperatormodel.Datacenter} {
		object := scyllaoperatormodel.Object(kind, corev1.NamespaceDefault)
		if err := sandbox.Await(ctx, func() error { return c.Create(ctx, object.DeepCopy(), client.DryRunAll) }); err != nil {
			return err
		}
	}
	return nil
}

// RunOperator hands the database's StatefulSets to a model of scylla-operator, which runs until Remove.
func (s *Scylla) RunOperator(ctx context.Context) error {
	c := s.cluster.Client
	if err := InstallOperatorCRDs(ctx, c); err != nil {
		return err
	}
	dbc, err := s.Object(ctx)
	if err != nil {
		return err
	}
	var sets []*appsv1.StatefulSet
	for _, name := range dbc.Spec.StatefulSets {
		set := &appsv1.StatefulSet{ObjectMeta: s.Meta(name)}
		if err := c.Get(ctx, client.ObjectKeyFromObject(set), set); err != nil {
			return err
		}
		sets = append(sets, set)
	}
	s.operator = s.newOperator()
	if err := s.operator.Adopt(ctx, sets...); err != nil {
		return err
	}
	s.startOperator(context.WithoutCancel(ctx))
	return nil
}

func (s *Scylla) newOperator() *scyllaoperatormodel.Operator {
	return &scyllaoperatormodel.Operator{
		Client: s.cluster.Client, Namespace: s.Namespace, Container: container, Call: s.callAsOperator,
		NewService: func(member string) *corev1.Service { return s.headless(member, appsv1.StatefulSetPodNameLabel, member) },
	}
}

// ResumeOperator starts the operator of a resumed ring, if it had one. Call it once the ring's objects are restored.
func (s *Scylla) ResumeOperator(ctx context.Context) {
	if s.operator != nil {
		s.startOperator(ctx)
	}
}

// startOperator runs the operator until ctx ends, or until Remove.
func (s *Scylla) startOperator(ctx context.Context) {
	running, stop := context.WithCancel(ctx)
	go s.operator.Run(running)
	unhook := s.unhook
	s.unhook = func() {
		stop()
		unhook()
	}
}

func (s *Scylla) callAsOperator(member, method, target string) error {
	server, started := s.servers.Load(member)
	if !started {
		return errors.New("the server has not started")
	}
	return server.(*scyllamodel.Member).Local(method, target)
}
