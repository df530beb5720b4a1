package operation

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
)

// An Upgrade that fails after it has changed its target leaves a target that looks up to date.
// This file makes the next attempt run the checks again, where it would otherwise succeed at once.

// The events that end Validating for a target that already has the version. After UpToDate nothing
// is left to do. Recovered, for a node, and Recheck, for a member, go on to the checks.
const (
	UpToDate  fsm.Event = "UpToDate"
	Recovered fsm.Event = "Recovered"
	Recheck   fsm.Event = "Recheck"
)

// RecordEarlierFailure records what a failed attempt left on the Node or DatabaseCluster. It returns nil if none failed.
func (op *Operation) RecordEarlierFailure(object metav1.Object, hold marks.Hold) *v1alpha1.EarlierFailure {
	pending, listed := marks.PendingChecksOf(object, op.pendingChecksKey())
	held := hold.Cause == marks.Failed
	checksLeft := listed && (len(op.checksDue()) > 0 || op.DrainSpec().AwaitWorkloads || len(pending.Members) > 0)
	if op.Upgrade = nil; !held && !op.IsRetry() && !checksLeft {
		return nil
	}
	op.Moved = pending.Members
	earlier := &v1alpha1.EarlierFailure{Held: held}
	if held && len(hold.Request) <= v1alpha1.MaxNameLength {
		earlier.Request = hold.Request
	}
	if op.DrainSpec().AwaitWorkloads {
		earlier.Displaced = pending.Workloads
	}
	op.Upgrade = &v1alpha1.UpgradeRecord{EarlierFailure: earlier}
	return earlier
}

// IsRetry reports whether a request made the operation to replace one that failed.
func (op *Operation) IsRetry() bool { return op.Annotations[v1alpha1.RetryAnnotation] != "" }

// EarlierFailure returns the record of an earlier attempt that failed, or the zero value.
func (op *Operation) EarlierFailure() v1alpha1.EarlierFailure {
	if op.Upgrade == nil || op.Upgrade.EarlierFailure == nil {
		return v1alpha1.EarlierFailure{}
	}
	return *op.Upgrade.EarlierFailure
}

// RanChecksOnly reports, in a rollback, whether an Upgrade found its target up to date and went on to the checks.
func (op *Operation) RanChecksOnly() bool {
	// An operation that an older release began has no record of that, but got to Settling without a commit.
	unrecorded := op.Spec.Type == v1alpha1.Upgrade && op.Spec.Member == nil && !op.Committed && op.Cause.Phase == v1alpha1.PhaseSettling
	return op.EarlierFailure().ChecksOnly || unrecorded
}

// FailedRecheck reports, in a rollback, whether an up-to-date target has failed its checks again.
func (op *Operation) FailedRecheck() bool {
	return op.RanChecksOnly() && fsm.Event(op.Cause.Event) != fsm.Cancelled
}

// checksDue returns the names of the hooks that have yet to pass on the upgraded target.
func (op *Operation) checksDue() (names []string) {
	for _, hook := range slices.Concat(op.HooksDue(v1alpha1.BeforeService), op.HooksDue(v1alpha1.AfterService)) {
		names = append(names, hook.Name)
	}
	return names
}

// pendingChecksKey is the annotation that lists the checks which the target has not passed.
func (op *Operation) pendingChecksKey() string {
	if op.Spec.Member != nil {
		return v1alpha1.PendingChecksAnnotationPrefix + op.Spec.Member.Name
	}
	return v1alpha1.PendingChecksAnnotationPrefix + "node"
}

// AddPendingChecks lists on the target the checks that a failed Upgrade has not passed.
func (op *Operation) AddPendingChecks(object *metav1.ObjectMeta) {
	pending, _ := marks.PendingChecksOf(object, op.pendingChecksKey())
	pending.Hooks = append(pending.Hooks, op.checksDue()...)
	for _, workload := range op.DisplacedWorkloads() {
		AddOnce(&pending.Workloads, workload)
	}
	for _, member := range op.Moved {
		AddOnce(&pending.Members, member)
	}
	pending.Store(object, op.pendingChecksKey())
}

// RemovePassedChecks removes from the target's list the checks that a successful Upgrade has passed.
// An Upgrade that changed the target again empties the list: only its own checks apply to that change.
func (op *Operation) RemovePassedChecks(object *metav1.ObjectMeta) {
	pending, _ := marks.PendingChecksOf(object, op.pendingChecksKey())
	pending.Hooks = slices.DeleteFunc(pending.Hooks, func(name string) bool {
		return op.Committed || slices.ContainsFunc(op.Spec.Hooks, func(hook v1alpha1.Hook) bool {
			return hook.Name == name && (hook.At == v1alpha1.BeforeService || hook.At == v1alpha1.AfterService)
		})
	})
	if op.Committed || op.DrainSpec().AwaitWorkloads {
		pending.Workloads = nil
	}
	pending.Members = nil
	pending.Store(object, op.pendingChecksKey())
}
