package upgrading

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/node/job"
	"github.com/nodeops-dev/nodeops/internal/node/kubeversion"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
	"github.com/nodeops-dev/nodeops/internal/node/nodes"
	"github.com/nodeops-dev/nodeops/phases/internal/operation"
)

const (
	// proofGrace is how long a node may look Ready and unchanged after a reboot or a
	// restart has ended its Job. The Ready condition can be 50 seconds stale.
	proofGrace = 90 * time.Second
	// clockSkew is how far ahead of the controller's clock a node's may be.
	clockSkew = 5 * time.Second
)

// rebooted reports whether the node's boot ID differs from the recorded one.
func rebooted(op *operation.Operation, node *corev1.Node) bool {
	bootID := node.Status.NodeInfo.BootID
	return bootID != "" && bootID != op.Upgrade.BootID
}

// checkRebootCause is Done unless the node rebooted before the Job did its work, as after a power cut.
// Counting that reboot as proof would uncordon the node, and the Job would then run beside its pods.
func (h *Handlers) checkRebootCause(ctx context.Context, op *operation.Operation, node *corev1.Node, status job.Status) (fsm.Outcome, error) {
	record := op.Upgrade
	if !rebooted(op, node) || (status.State != job.Running && (status.State != job.Succeeded || record.EarlyRebootAt == nil)) {
		return operation.Done()
	}
	pods, err := h.Jobs.Pods(ctx, record.Job.Name)
	switch early := record.EarlyRebootAt; {
	case err != nil:
		return fsm.Outcome{}, err
	case len(pods) == 0 && status.NoPodYet, early != nil && pods.StartedAfter(early.Add(clockSkew)):
		record.BootID, record.EarlyRebootAt = node.Status.NodeInfo.BootID, nil
		return fsm.Checkpoint(), nil
	case early == nil && len(pods) > 0 && !pods.Started():
		// The pod may also have rebooted the node before its kubelet could report it. The Job's end will tell.
		record.EarlyRebootAt = new(metav1.NewTime(op.Now))
		return fsm.Checkpoint(), nil
	case early != nil && status.State == job.Running:
		return h.waitForJob(op, record.Job.Name, "the node has rebooted, but the upgrade's Job has not ended; see "+h.Jobs.LogsCommand(record.Job.Name)), nil
	}
	return operation.Done()
}

// missingProof says which of the wanted version and reboot the node does not show yet, or returns "".
func missingProof(op *operation.Operation, node *corev1.Node) string {
	wanted, version := op.Spec.Upgrade, node.Status.NodeInfo.KubeletVersion
	switch {
	case wanted.Version != "" && !kubeversion.Satisfies(version, wanted.Version):
		return fmt.Sprintf("the kubelet reports %s, not %s", version, wanted.Version)
	case wanted.Reboot && !rebooted(op, node):
		return "the node has not rebooted"
	}
	return ""
}

// checkResult decides from the Job and the node whether the upgrade has succeeded, has failed, or needs more time.
func (h *Handlers) checkResult(ctx context.Context, op *operation.Operation, node *corev1.Node, status job.Status) (fsm.Outcome, error) {
	// The blockers of a phase that fails are kept, and must not say that a Job which has ended still runs.
	op.Blockers = nil
	name, wanted, rebooted, missing := op.Upgrade.Job.Name, op.Spec.Upgrade, rebooted(op, node), missingProof(op, node)
	lost := false
	// A Job that someone suspended has no time of failure.
	if status.State == job.Failed && wanted.Version != "" && !status.Since.IsZero() {
		pods, err := h.Jobs.Pods(ctx, name)
		if err != nil {
			return fsm.Outcome{}, err
		}
		lost = pods.Lost()
	}
	// A Job that a reboot killed, or whose pod was lost, has no result of its own. Then the proof alone decides.
	proven := missing == "" && (wanted.Reboot || wanted.Version != "")
	proofMayCome := lost || (wanted.Reboot && !rebooted)
	awaitProof := func() fsm.Outcome {
		return op.WaitFor(operation.Blocker("Node", node.Name, v1alpha1.ReasonAwaitingProof, "the Job has ended, but %s", missing))
	}
	switch {
	case proven && (rebooted || lost || status.State == job.Deleted), missing == "" && status.State == job.Succeeded:
		return operation.Done()
	case status.State == job.Running:
		return h.waitForJob(op, name, "the upgrade's Job "+h.Jobs.DescribeRunning(name, status)), nil
	case status.State == job.Succeeded, proofMayCome && !nodes.Ready(node):
		return awaitProof(), nil
	case proofMayCome && op.Now.Before(status.Since.Add(proofGrace)):
		return awaitProof().Until(status.Since.Add(proofGrace)), nil
	case status.State == job.Deleted:
		return fsm.Outcome{}, fsm.Refuse(v1alpha1.ReasonJobFailed, "Job %s was deleted before the node showed the upgrade, and a Job is never run twice", name)
	case lost:
		return fsm.Outcome{}, fsm.Refuse(v1alpha1.ReasonJobFailed, "the upgrade's pod was lost before it finished, and %s; see %s", missing, h.Jobs.LogsCommand(name))
	}
	return fsm.Outcome{}, fsm.Refuse(v1alpha1.ReasonJobFailed, "the upgrade's Job failed; see %s", h.Jobs.LogsCommand(name))
}

// SkipIfUpToDate leaves alone a node that has the version, unless an earlier attempt failed on it.
func (h *Handlers) SkipIfUpToDate(ctx context.Context, op *operation.Operation) (fsm.Outcome, error) {
	// The cache may not yet show what the previous operation on this node did.
	node, err := h.LiveNode(ctx, op, *op.Target)
	if err != nil {
		return fsm.Outcome{}, err
	}
	hold, _ := marks.HoldOf(node)
	earlier := op.RecordEarlierFailure(node, hold)
	if op.Spec.Upgrade.Reboot || !kubeversion.Satisfies(node.Status.NodeInfo.KubeletVersion, op.Spec.Upgrade.Version) {
		return operation.Done()
	}
	already := operation.Report(v1alpha1.ReasonUpToDate, "node %s already runs %s", node.Name, node.Status.NodeInfo.KubeletVersion)
	if earlier == nil {
		return fsm.Fire(operation.UpToDate, already), nil
	}
	if outcome, err := h.AwaitEarlierUpgrade(ctx, op); err != nil || !outcome.Fires(fsm.Done) {
		return outcome, err
	}
	earlier.ChecksOnly = true
	return fsm.Fire(operation.Recovered, already), nil
}

// ClearPassedChecks removes the checks that this Upgrade passed from the node's list of pending checks.
func (h *Handlers) ClearPassedChecks(ctx context.Context, op *operation.Operation) error {
	if op.Upgrade == nil || op.Upgrade.EarlierFailure == nil {
		return nil
	}
	return operation.IgnoreGone(h.EditNode(ctx, op, *op.Target, func(node *corev1.Node) { op.RemovePassedChecks(&node.ObjectMeta) }))
}
