package request

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/controllers/internal/base"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
)

const (
	// childEditBatch limits one pass's edits of finished children, so that a cancel is noticed.
	childEditBatch = 200
	// cachePollInterval is how soon to check again whether the cache shows a recorded failure.
	cachePollInterval = 100 * time.Millisecond
	// vanishedNode is a target UID that no node has, so that a retry skips the target.
	vanishedNode = "vanished"
)

// editChildren removes the finalizers of finished children whose failures the request has recorded, and annotates those
// that a retry has resolved. It reports whether it must first wait for the cache.
func (r *reconciler) editChildren(ctx context.Context, request *v1alpha1.NodeOperationRequest, children []*v1alpha1.NodeOperation) (cacheIsBehind bool, err error) {
	edits := fleet.ChildEdits(request, children)
	if len(edits) == 0 {
		return false, nil
	}
	// The admitter reads the cache. If the child vanished from it before the record appeared, the admitter would see no
	// failure.
	cached := &v1alpha1.NodeOperationRequest{}
	if err := r.Cache.Get(ctx, client.ObjectKeyFromObject(request), cached, client.UnsafeDisableDeepCopy); err != nil {
		return true, client.IgnoreNotFound(err)
	}
	if !slices.Equal(cached.Status.Failures, request.Status.Failures) {
		return true, nil
	}
	var errs []error
	for _, edit := range edits[:min(len(edits), childEditBatch)] {
		errs = append(errs, base.TryPatch(ctx, r.Live, "update finished operation", edit.Child, func(child *v1alpha1.NodeOperation) {
			if edit.SupersededBy != "" {
				metav1.SetMetaDataAnnotation(&child.ObjectMeta, v1alpha1.SupersededAnnotation, edit.SupersededBy)
			}
			if edit.Finalizer {
				controllerutil.AddFinalizer(child, v1alpha1.Finalizer)
			} else {
				controllerutil.RemoveFinalizer(child, v1alpha1.Finalizer)
			}
		}))
	}
	if err = errors.Join(errs...); err != nil {
		r.Events.Eventf(request, nil, corev1.EventTypeWarning, string(v1alpha1.ReasonRetrying), "UpdateOperation", "%s", base.Message(err.Error()))
	}
	// Each edit triggers another pass, and so does each change that made an edit conflict.
	return false, err
}

// deleteDuplicates deletes each child that is a [fleet.Duplicate]. Nothing else would ever end it.
func (r *reconciler) deleteDuplicates(ctx context.Context, request *v1alpha1.NodeOperationRequest, children []*v1alpha1.NodeOperation) error {
	for _, child := range children {
		if child.DeletionTimestamp != nil || !fleet.Duplicate(request, child) {
			continue
		}
		if err := r.Live.Delete(ctx, child.DeepCopy(), client.Preconditions{UID: &child.UID}); client.IgnoreNotFound(err) != nil {
			err = fmt.Errorf("delete the second copy of operation %s: %w", child.Name, err)
			r.Events.Eventf(request, nil, corev1.EventTypeWarning, string(v1alpha1.ReasonRetrying), "DeleteOperation", "%s", base.Message(err.Error()))
			return err
		}
	}
	return nil
}

// withLostFailures returns the request with an entry in status.failures for each failed operation
// that status.trouble names, and that has gone unrecorded. That happens to a failure from a release
// that kept no record, if it is deleted before this controller has seen it.
func (r *reconciler) withLostFailures(ctx context.Context, request *v1alpha1.NodeOperationRequest, children []*v1alpha1.NodeOperation) (*v1alpha1.NodeOperationRequest, error) {
	if !fleet.CountsFailures(request) || request.Spec.Database != nil || request.Spec.Count > 0 {
		return request, nil
	}
	for _, trouble := range request.Status.Trouble {
		if trouble.Phase != v1alpha1.PhaseFailed || len(request.Status.Failures) >= fleet.MaxRecordedFailures ||
			slices.ContainsFunc(request.Status.Failures, func(f v1alpha1.FailedOperation) bool { return f.Target == trouble.Target }) ||
			slices.ContainsFunc(children, func(child *v1alpha1.NodeOperation) bool { return string(child.Spec.Node) == trouble.Target }) {
			continue
		}
		failure := v1alpha1.FailedOperation{
			Name: trouble.Operation, Target: trouble.Target, TargetUID: vanishedNode, Retry: request.Status.ObservedRetry, Reason: trouble.Reason,
		}
		var node corev1.Node
		err := r.Cache.Get(ctx, client.ObjectKey{Name: trouble.Target}, &node, client.UnsafeDisableDeepCopy)
		if client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("get node %s: %w", trouble.Target, err)
		}
		// A node that is newer than the request only has the target's name.
		if err == nil && !node.CreationTimestamp.After(base.TimeOf(request.Status.StartedAt)) {
			failure.TargetUID, failure.Group = node.UID, node.Labels[string(request.Spec.GroupBy)]
		}
		request = request.DeepCopy()
		request.Status.Failures = append(request.Status.Failures, failure)
	}
	return request, nil
}
