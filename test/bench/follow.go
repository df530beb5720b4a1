package main

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

func (s *testbed) drainByOperation(ctx context.Context, node string) error {
	return s.runOperation(ctx, node, v1alpha1.Drain, node)
}

func (s *testbed) returnByOperation(ctx context.Context, node string) error {
	return s.runOperation(ctx, "return-"+node, v1alpha1.Join, node)
}

func (s *testbed) runOperation(ctx context.Context, name string, kind v1alpha1.OperationType, node string) error {
	op := &v1alpha1.NodeOperation{ObjectMeta: metav1.ObjectMeta{Name: name}}
	op.Spec.Type, op.Spec.Node = kind, v1alpha1.ObjectName(node)
	return s.run(ctx, op)
}

func (s *testbed) run(ctx context.Context, op *v1alpha1.NodeOperation) error {
	if err := s.Create(ctx, op); err != nil {
		return err
	}
	return s.awaitOperation(ctx, op)
}

func (s *testbed) awaitOperation(ctx context.Context, op *v1alpha1.NodeOperation) error {
	return awaitSuccess(ctx, s.Client, op, &v1alpha1.NodeOperationList{}, func(op *v1alpha1.NodeOperation) *v1alpha1.PhaseStatus {
		return &op.Status.PhaseStatus
	})
}

func (s *testbed) runRequest(ctx context.Context, request *v1alpha1.NodeOperationRequest) error {
	if err := s.Create(ctx, request); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func(controller *rig.Controller) {
		select {
		case <-controller.Done():
			cancel(fmt.Errorf("the controller has exited, and its log ends:\n%s", controller.LogTail()))
		case <-ctx.Done():
		}
	}(s.controller)
	err := awaitSuccess(ctx, s.Client, request, &v1alpha1.NodeOperationRequestList{}, func(request *v1alpha1.NodeOperationRequest) *v1alpha1.PhaseStatus {
		return &request.Status.PhaseStatus
	})
	return cmp.Or(context.Cause(ctx), err)
}

// awaitSuccess watches an object from its creation on.
func awaitSuccess[T client.Object](ctx context.Context, c client.WithWatch, object T, list client.ObjectList, statusOf func(T) *v1alpha1.PhaseStatus) error {
	changes := &cache.ListWatch{WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		options.FieldSelector = "metadata.name=" + object.GetName()
		return c.Watch(ctx, list, &client.ListOptions{Raw: &options})
	}}
	_, err := watchtools.Until(ctx, object.GetResourceVersion(), changes, func(event watch.Event) (bool, error) {
		latest, is := event.Object.(T)
		if !is {
			return false, nil
		}
		status := statusOf(latest)
		if status.Phase == v1alpha1.PhaseSucceeded || (!status.Phase.Finished() && status.Phase != v1alpha1.PhaseHalted) {
			return status.Phase.Finished(), nil
		}
		return false, fmt.Errorf("%s is %s, %s: %s", object.GetName(), status.Phase, status.Reason, status.Message)
	})
	return err
}
