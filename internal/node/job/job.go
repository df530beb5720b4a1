// Package job runs a PodTemplate as a Job, at most once.
//
// A Job is created suspended, its UID is saved, and only then is it started. So a
// missing Job whose UID was never saved has not run, and may be created again.
// A Job whose UID was saved is never created again.
package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

// The errors that no retry can fix.
var (
	// ErrNoTemplate means that the admin has installed no PodTemplate of that name.
	ErrNoTemplate = errors.New("no such PodTemplate")
	// ErrNoNode means that the Job must run on a node that is not there.
	ErrNoNode = errors.New("the template must run on the operation's node, and that node does not exist")
	// ErrNoPrepareStage means that the template lacks the annotation nodeops.dev/prepare.
	ErrNoPrepareStage = errors.New("the template has no prepare stage")
)

// State says whether a Job runs, or how it ended.
type State int

// The states of a Job.
const (
	Running State = iota
	Succeeded
	Failed
	// Deleted is a Job that was deleted, and may or may not have run.
	Deleted
)

// Status is a Job's state, and the time at which it ended, if it has.
type Status struct {
	State State
	Since metav1.Time
	// NoPodYet is set on a running Job that has never had a pod, as when admission refuses it.
	NoPodYet bool
	// PodNotReady is set on a running Job whose pod is not Ready, as when it is Pending or cannot pull its image.
	PodNotReady bool
}

// Runner runs Jobs in the controller's namespace.
type Runner struct {
	// Client must be uncached.
	Client    client.Client
	Namespace string
}

// Template reads a PodTemplate.
func (r *Runner) Template(ctx context.Context, name v1alpha1.ObjectName) (*corev1.PodTemplate, error) {
	template := &corev1.PodTemplate{}
	err := r.Client.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: string(name)}, template)
	if apierrors.IsNotFound(err) {
		err = ErrNoTemplate
	}
	if err != nil {
		return nil, fmt.Errorf("template %s/%s: %w", r.Namespace, name, err)
	}
	return template, nil
}

// CreateSuspended creates the Job without starting it, or finds the one that an earlier call created.
// Save the record before passing it to Run.
func (r *Runner) CreateSuspended(ctx context.Context, spec Spec) (*v1alpha1.JobRecord, error) {
	template, err := r.Template(ctx, spec.Template)
	if err != nil {
		return nil, err
	}
	if spec.NodeAbsent && spec.onNode(template) {
		return nil, ErrNoNode
	}
	// This checks the very copy that the Job is built from. Any other template would upgrade a node that is in service.
	if spec.Prepare && !HasPrepareStage(template) {
		return nil, ErrNoPrepareStage
	}
	job := spec.build(template)
	err = r.Client.Create(ctx, job)
	if apierrors.IsAlreadyExists(err) {
		err = r.Client.Get(ctx, client.ObjectKeyFromObject(job), job)
	}
	if err != nil {
		return nil, fmt.Errorf("create Job %s/%s: %w", r.Namespace, job.Name, err)
	}
	return &v1alpha1.JobRecord{Name: job.Name, UID: job.UID}, nil
}

// Unstarted reports whether a Job is still suspended, and has never been started.
func (r *Runner) Unstarted(ctx context.Context, record v1alpha1.JobRecord) (bool, error) {
	job, err := r.get(ctx, record.Name)
	return job != nil && job.UID == record.UID && unstarted(job), err
}

// Run starts a suspended Job, unless it was started before, and returns its status.
func (r *Runner) Run(ctx context.Context, record v1alpha1.JobRecord) (Status, error) {
	job, err := r.get(ctx, record.Name)
	if err != nil {
		return Status{}, err
	}
	if job == nil || job.UID != record.UID {
		return Status{State: Deleted}, nil
	}
	if unstarted(job) {
		patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:"true"}},"spec":{"suspend":false}}`, record.UID, startedAnnotation)
		if err := r.Client.Patch(ctx, job, client.RawPatch(types.MergePatchType, patch)); err != nil {
			return Status{}, fmt.Errorf("start Job %s/%s: %w", r.Namespace, job.Name, err)
		}
	}
	return statusOf(job), nil
}

// State returns the state of the Job of that name, and does not start it.
func (r *Runner) State(ctx context.Context, name string) (State, error) {
	job, err := r.get(ctx, name)
	if job == nil {
		return Deleted, err
	}
	return statusOf(job).State, nil
}

// LogsCommand returns the command that shows a Job's logs.
func (r *Runner) LogsCommand(name string) string {
	return fmt.Sprintf("kubectl logs -n %s job/%s", r.Namespace, name)
}

// DescribeRunning describes a running Job, and gives the command that shows more.
func (r *Runner) DescribeRunning(name string, status Status) string {
	if status.NoPodYet {
		return fmt.Sprintf("has no pod yet; see kubectl describe -n %s job/%s", r.Namespace, name)
	}
	if status.PodNotReady {
		return fmt.Sprintf("has a pod that is not Ready; see kubectl describe pods -n %s -l %s=%s, and %s", r.Namespace, batchv1.JobNameLabel, name, r.LogsCommand(name))
	}
	return "is running; see " + r.LogsCommand(name)
}

func (r *Runner) get(ctx context.Context, name string) (*batchv1.Job, error) {
	job := &batchv1.Job{}
	err := r.Client.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: name}, job)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("get Job %s/%s: %w", r.Namespace, name, err)
	}
	return job, nil
}

func suspended(job *batchv1.Job) bool { return ptr.Deref(job.Spec.Suspend, false) }

// unstarted reports whether the Job is suspended and has never run. Resuming one that someone suspended again would run it twice.
func unstarted(job *batchv1.Job) bool {
	return suspended(job) && !metav1.HasAnnotation(job.ObjectMeta, startedAnnotation)
}

func statusOf(job *batchv1.Job) Status {
	for _, condition := range job.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete:
			return Status{State: Succeeded, Since: condition.LastTransitionTime}
		case condition.Type == batchv1.JobFailed:
			return Status{State: Failed, Since: condition.LastTransitionTime}
		}
	}
	if suspended(job) && !unstarted(job) {
		return Status{State: Failed}
	}
	s := job.Status
	hadPod := s.Active+s.Succeeded+s.Failed+ptr.Deref(s.Terminating, 0) > 0 ||
		(s.UncountedTerminatedPods != nil && len(s.UncountedTerminatedPods.Succeeded)+len(s.UncountedTerminatedPods.Failed) > 0)
	return Status{State: Running, NoPodYet: !hadPod, PodNotReady: s.Active > 0 && s.Ready != nil && *s.Ready == 0}
}

// Pods are the pods of a Job. It has one at most, unless someone has edited it.
type Pods []corev1.Pod

// Pods lists the pods of the Job of that name, also after the Job has been deleted.
func (r *Runner) Pods(ctx context.Context, name string) (Pods, error) {
	return r.listPods(ctx, client.MatchingLabels{batchv1.JobNameLabel: name})
}

func (r *Runner) listPods(ctx context.Context, selector client.MatchingLabels) (Pods, error) {
	var pods corev1.PodList
	if err := r.list(ctx, &pods, selector); err != nil {
		return nil, fmt.Errorf("list the pods of Jobs in %s: %w", r.Namespace, err)
	}
	return pods.Items, nil
}

// Started reports whether a kubelet has said that a container runs, or has run.
func (p Pods) Started() bool { return slices.ContainsFunc(p, started) }

// NoRoom reports whether the kubelet refused the pod because the node is full, or is short of disk, memory or process IDs.
// A pod that was admitted and evicted later does not count, since its own work may be the cause.
func (p Pods) NoRoom() bool {
	if len(p) != 1 || p[0].Status.Phase != corev1.PodFailed {
		return false
	}
	status := p[0].Status
	return strings.HasPrefix(status.Reason, "OutOf") || (status.Reason == "Evicted" && strings.HasPrefix(status.Message, "Pod was rejected"))
}

// StartedAfter reports whether the first container started after the given time, by the node's clock.
func (p Pods) StartedAfter(t time.Time) bool {
	var starts []time.Time
	for _, pod := range p {
		for _, container := range containers(pod) {
			if running := container.State.Running; running != nil {
				starts = append(starts, running.StartedAt.Time)
			} else if ended := container.State.Terminated; ended != nil {
				starts = append(starts, ended.StartedAt.Time)
			}
		}
	}
	return len(starts) > 0 && slices.MinFunc(starts, time.Time.Compare).After(t)
}

// Lost reports whether a failed Job's pod was lost or removed, so that its script never gave
// an exit code of its own. Restarting the container runtime does that, as an upgrade of k3s must.
func (p Pods) Lost() bool {
	return !slices.ContainsFunc(p, func(pod corev1.Pod) bool { return !lost(pod) })
}

func lost(pod corev1.Pod) bool {
	removed := pod.DeletionTimestamp != nil || slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
	})
	unknown := false
	for _, container := range containers(pod) {
		switch ended := container.State.Terminated; {
		case ended == nil || ended.ExitCode == 0:
		case ended.Reason == "Unknown" || ended.Reason == "ContainerStatusUnknown":
			// The container runtime reports the first reason, and the kubelet the second.
			unknown = true
		case !removed || (ended.ExitCode != exitKilled && ended.ExitCode != exitTerminated):
			return false
		}
	}
	return unknown || removed
}

// The exit codes of a container that SIGKILL or SIGTERM ended.
const (
	exitKilled     = 137
	exitTerminated = 143
)

func containers(pod corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// started reports whether the pod runs or has run. It checks the containers too, since a pod is Pending while its init containers run.
func started(pod corev1.Pod) bool {
	return (pod.Status.Phase != "" && pod.Status.Phase != corev1.PodPending) || slices.ContainsFunc(containers(pod), func(c corev1.ContainerStatus) bool {
		return c.State.Running != nil || c.State.Terminated != nil || c.LastTerminationState.Terminated != nil
	})
}

func finished(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
