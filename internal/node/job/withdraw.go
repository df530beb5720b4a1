package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

// ErrWithdrawing means that a Job is being deleted, and could still get a pod. Ask again.
var ErrWithdrawing = errors.New("it is being deleted")

// stopMargin is how long after a pod's grace period its kubelet may take to confirm that it has stopped.
const stopMargin = 15 * time.Second

// Withdraw makes sure that the Job starts nothing more. A Job that has ended is kept for its logs.
// An upgrade whose pod has started is not killed halfway: for that it returns true.
// One whose node is absent is deleted in any case, or its pod could start on a new node of that name.
func (r *Runner) Withdraw(ctx context.Context, spec Spec) (running bool, err error) {
	job, err := r.get(ctx, spec.Name())
	switch {
	case err != nil || (job != nil && statusOf(job).State != Running):
		return false, err
	case job != nil && (spec.kind() != kindUpgrade || spec.NodeAbsent || unstarted(job)):
		return false, r.delete(ctx, job, metav1.DeletePropagationBackground)
	case job != nil:
		return r.withdrawUnlessStarted(ctx, job)
	case spec.kind() != kindUpgrade:
		return false, nil
	}
	pods, err := r.Pods(ctx, spec.Name())
	if err != nil {
		return false, err
	}
	left, err := r.deleteUnstarted(ctx, pods)
	return left.Started() && !spec.NodeAbsent, err
}

// withdrawUnlessStarted deletes an upgrade's Job whose pod has not started, and returns ErrWithdrawing until it is gone.
//
// A pod can be admitted and start at any moment, and suspending or deleting the Job would kill
// it. So the Job goes first, and leaves its pod behind. Then deleteUnstarted decides about the pod.
func (r *Runner) withdrawUnlessStarted(ctx context.Context, job *batchv1.Job) (running bool, err error) {
	if job.DeletionTimestamp != nil {
		return false, ErrWithdrawing
	}
	pods, err := r.Pods(ctx, job.Name)
	if err != nil {
		return false, err
	}
	// If the Job has had a pod that is now gone, that may have run, and the Job is about to end.
	if pods.Started() || (len(pods) == 0 && !statusOf(job).NoPodYet) {
		return true, nil
	}
	if err := r.delete(ctx, job, metav1.DeletePropagationOrphan); err != nil {
		return false, err
	}
	return false, ErrWithdrawing
}

// deleteUnstarted deletes the pods that have not started, and returns all that have not finished.
// It leaves each its grace period, so that the pod stays until its kubelet confirms that nothing runs.
func (r *Runner) deleteUnstarted(ctx context.Context, pods Pods) (Pods, error) {
	pods = slices.DeleteFunc(pods, finished)
	for i := range pods {
		if pod := &pods[i]; !started(*pod) && pod.DeletionTimestamp == nil {
			if err := r.delete(ctx, pod, metav1.DeletePropagationBackground); err != nil {
				return nil, err
			}
		}
	}
	return pods, nil
}

// delete fails with a conflict if the object has changed since it was read, as it does when it starts.
func (r *Runner) delete(ctx context.Context, object client.Object, policy metav1.DeletionPropagation) error {
	unchanged := client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
	if err := r.Client.Delete(ctx, object, unchanged, client.PropagationPolicy(policy)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("delete %s/%s: %w", r.Namespace, object.GetName(), err)
	}
	return nil
}

// Stopping reports whether a pod of a withdrawn Job may still run. Once its grace period is
// over, its kubelet is not answering: then unconfirmed is set instead, if the pod had started.
func (r *Runner) Stopping(ctx context.Context, name string, now time.Time) (stopping, unconfirmed bool, err error) {
	pods, err := r.Pods(ctx, name)
	for _, pod := range slices.DeleteFunc(pods, finished) {
		if pod.DeletionTimestamp == nil || now.Before(pod.DeletionTimestamp.Add(stopMargin)) {
			stopping = true
		} else if started(pod) {
			unconfirmed = true
		}
	}
	return stopping, unconfirmed, err
}

// UnfinishedUpgrade returns the name of an upgrade's Job that runs on the node, or could still start there.
// It withdraws one whose pod has not started, so call it only with the node's lock.
func (r *Runner) UnfinishedUpgrade(ctx context.Context, node string) (string, error) {
	var jobs batchv1.JobList
	selector := client.MatchingLabels{v1alpha1.JobLabel: kindUpgrade, nodeLabel: digest(node)}
	if err := r.list(ctx, &jobs, selector); err != nil {
		return "", fmt.Errorf("list Jobs in %s: %w", r.Namespace, err)
	}
	for i := range jobs.Items {
		if job := &jobs.Items[i]; !suspended(job) && statusOf(job).State == Running {
			_, err := r.withdrawUnlessStarted(ctx, job)
			if errors.Is(err, ErrWithdrawing) {
				err = nil
			}
			return job.Name, err
		}
	}
	// A pod outlives a Job that was deleted or suspended.
	pods, err := r.listPods(ctx, selector)
	if err == nil {
		pods, err = r.deleteUnstarted(ctx, pods)
	}
	if err != nil || len(pods) == 0 {
		return "", err
	}
	return pods[0].Labels[batchv1.JobNameLabel], nil
}
