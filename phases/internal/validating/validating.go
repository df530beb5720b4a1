// Package validating records which node an operation is for, and runs the preflight:
// in Validating, at the first disruption, and before a machine is terminated.
package validating

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/kube/apiserver"
	"github.com/nodeops-dev/nodeops/internal/kube/cached"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
	"github.com/nodeops-dev/nodeops/internal/node/preflight"
	"github.com/nodeops-dev/nodeops/phases/internal/operation"
)

// Handlers runs Validating, and repeats its checks for the guards of later phases.
type Handlers struct {
	operation.Cluster
	// Namespace is the controller's, which has the PodTemplates.
	Namespace     string
	ServerVersion func(context.Context) (string, error)
	Prometheus    operation.Prometheus
}

// ValidateNode checks the spec, records the UID of the node, and then checks the node. Only a Join may name a node that does not exist.
func (h *Handlers) ValidateNode(ctx context.Context, op *operation.Operation) (fsm.Outcome, error) {
	checker := h.checker(op, h.Prometheus)
	if err := h.runPreflight(ctx, op, nil, checker.Spec); err != nil {
		return fsm.Outcome{}, err
	}
	if err := h.PinTargetIfPresent(ctx, op); err != nil {
		return fsm.Outcome{}, err
	}
	if op.Target == nil && op.Spec.Type != v1alpha1.Join {
		return fsm.Outcome{}, fsm.Refuse(v1alpha1.ReasonTargetNotFound, "there is no node named %s", op.Spec.Node)
	}
	node, err := h.preflightNode(ctx, op)
	if err == nil {
		err = h.runPreflight(ctx, op, node, checker.Target)
	}
	if err == nil {
		recordLabels(op, node)
	}
	return operation.DoneUnless(err)
}

// PreflightMember runs the preflight for an operation on a member, which has no node to check.
func (h *Handlers) PreflightMember(ctx context.Context, op *operation.Operation) (fsm.Outcome, error) {
	return operation.DoneUnless(h.runPreflight(ctx, op, nil, h.checker(op, h.Prometheus).Operation))
}

// RepeatPreflight runs the preflight again at the first disruption, for a node or a member.
// It returns a refusal if the operation can no longer work. Otherwise it changes nothing in the record.
func (h *Handlers) RepeatPreflight(ctx context.Context, op *operation.Operation) error {
	if op.Spec.Type == v1alpha1.Drain && !preflight.RunsJobs(&op.Spec.OperationTemplate) {
		return nil
	}
	// If the node is gone, the phase's own handler decides what that means for this type of operation.
	node, err := h.preflightNode(ctx, op)
	if err != nil {
		return operation.IgnoreGone(err)
	}
	// The hooks' queries are immutable, and Validating has checked them.
	return h.runPreflight(ctx, op, node, h.checker(op, nil).Operation)
}

// preflightNode returns the target, or nil if that is not a registered node. A Job's pod is
// checked against an uncached copy, since the cache lacks the node's allocatable resources.
func (h *Handlers) preflightNode(ctx context.Context, op *operation.Operation) (*corev1.Node, error) {
	switch {
	case op.Target == nil:
		return nil, nil
	case preflight.RunsJobs(&op.Spec.OperationTemplate):
		return h.LiveNode(ctx, op, *op.Target)
	}
	return h.Target(ctx, op)
}

func (h *Handlers) checker(op *operation.Operation, prometheus preflight.Prometheus) *preflight.Checker {
	return &preflight.Checker{Client: h.Live, Namespace: h.Namespace, ServerVersion: h.ServerVersion, Prometheus: prometheus, Now: op.Now}
}

// runPreflight runs one method of preflight.Checker, and returns its findings as an error.
func (h *Handlers) runPreflight(ctx context.Context, op *operation.Operation, node *corev1.Node, check func(context.Context, preflight.Operation) (preflight.Findings, error)) error {
	findings, err := check(ctx, preflight.Operation{
		Name: op.Name, UID: op.UID, Spec: op.Spec, Record: op.Record,
		Node: node, Cluster: remainingCluster{Handlers: h, op: op},
	})
	if err != nil {
		return err
	}
	findings.LogUnchecked(ctx)
	return findingsToError(op, findings)
}

// findingsToError returns a refusal if a finding refuses the operation, and an ordinary error, which is retried, if one says to wait.
func findingsToError(op *operation.Operation, findings preflight.Findings) error {
	if refusal, found := findings.Refusal(); found {
		op.Blockers = findings.Blockers(refusal.Reason)
		return fsm.Refuse(refusal.Reason, "%s", refusal.Message)
	}
	if waits := findings.Of(preflight.Wait); len(waits) > 0 {
		return errors.New(waits[0].Message)
	}
	return nil
}

// CheckStillRemovable refuses to destroy the last API server or etcd node, or data that lives only on the node.
// It uses uncached reads at the point of no return, and checks nothing once the provider has begun to terminate.
func (h *Handlers) CheckStillRemovable(ctx context.Context, op *operation.Operation) (err error) {
	var node *corev1.Node
	switch {
	case op.Machine.Terminating:
		return nil
	case fsm.Committing(ctx):
		if node, err = marks.Get(ctx, h.Live, *op.Target); errors.Is(err, marks.ErrGone) {
			// The disks outlive the Node object.
			node, err = preflight.DeletedNode(*op.Target, op.TargetLabels), nil
		}
	default:
		if node, err = h.Target(ctx, op); err == nil {
			recordLabels(op, node)
		}
	}
	if err != nil {
		return operation.IgnoreGone(err)
	}
	findings, err := preflight.Removal(ctx, &op.Spec.OperationTemplate, node, remainingCluster{Handlers: h, op: op, uncached: fsm.Committing(ctx)})
	if err != nil {
		return err
	}
	return findingsToError(op, findings)
}

// recordLabels keeps the labels of a node that is to be removed, in case its Node object is deleted first.
func recordLabels(op *operation.Operation, node *corev1.Node) {
	if op.Spec.Type.Removes() && op.DrainSpec().LocalVolumes != v1alpha1.LocalVolumesDiscard {
		op.TargetLabels = preflight.LabelsToRecord(node)
	}
}

// remainingCluster implements preflight.Cluster: it is the cluster as it will be once earlier removals have finished.
type remainingCluster struct {
	*Handlers
	op *operation.Operation
	// uncached reads volumes and nodes from the API server.
	uncached bool
}

func (c remainingCluster) Volumes(ctx context.Context) ([]corev1.PersistentVolume, error) {
	var volumes corev1.PersistentVolumeList
	if err := lo.Ternary[client.Reader](c.uncached, c.Live, c.Cache).List(ctx, &volumes, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("list PersistentVolumes: %w", err)
	}
	return volumes.Items, nil
}

// NodesWithRole reads uncached, since the cache may still hold a node that the previous operation has just deleted.
func (c remainingCluster) NodesWithRole(ctx context.Context, label string) ([]*corev1.Node, error) {
	return apiserver.StoredNodes(ctx, c.Live, client.HasLabels{label})
}

// Nodes leaves out the nodes that other operations are removing. Of two operations
// that could both still roll back, the one whose name sorts first counts as the earlier.
func (c remainingCluster) Nodes(ctx context.Context) ([]*corev1.Node, error) {
	operations, err := cached.Operations(ctx, c.Cache)
	if err != nil {
		return nil, err
	}
	var removing []string
	for _, other := range operations {
		running := !other.Status.Phase.Queued() && !other.Status.Phase.Finished() && other.Status.Cause == nil
		if running && other.Spec.Type.Removes() && (other.Status.Committed || (other.Name < c.op.Name && !c.op.Committed)) {
			removing = append(removing, string(other.Spec.Node))
		}
	}
	var all []*corev1.Node
	if c.uncached {
		all, err = apiserver.StoredNodes(ctx, c.Live)
	} else {
		all, err = cached.Nodes(ctx, c.Cache)
	}
	return slices.DeleteFunc(all, func(node *corev1.Node) bool { return slices.Contains(removing, node.Name) }), err
}

// Pods reads from the API server's own cache, since a consistent list by node scans every pod in etcd.
func (c remainingCluster) Pods(ctx context.Context, node string) ([]*corev1.Pod, error) {
	var list corev1.PodList
	anyVersion := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	if err := c.Live.List(ctx, &list, anyVersion, client.MatchingFields{"spec.nodeName": node}); err != nil {
		return nil, fmt.Errorf("list the pods on node %s: %w", node, err)
	}
	return lo.ToSlicePtr(list.Items), nil
}
