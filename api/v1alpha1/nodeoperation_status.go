package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NodeOperationStatus is where an operation stands, and all that it needs to carry on after a restart.
type NodeOperationStatus struct {
	PhaseStatus `json:",inline"`
	Record      `json:",inline"`

	// committed is set just before the first act that cannot be undone. From then
	// on a cancel is ignored, and a failure leaves the target with a hold.
	// +optional
	Committed bool `json:"committed,omitempty"`

	// cancelIgnored is set once a cancel or a deletion has come too late.
	// +optional
	CancelIgnored bool `json:"cancelIgnored,omitempty"`

	// history lists the phases that were entered, in order.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	History []PhaseEntry `json:"history,omitempty"`
}

// PhaseStatus is the state of the engine, which operations and requests share.
type PhaseStatus struct {
	// observedGeneration is the generation of the spec that this status answers.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// phase is the current row of the table.
	// +optional
	Phase Phase `json:"phase,omitempty"`

	// reason says in one word why it waits, or why it ended.
	// +optional
	Reason Reason `json:"reason,omitempty"`

	// message names what it waits for.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message,omitempty"`

	// progress counts what is done, out of all: pods for an operation, operations for a request.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	Progress string `json:"progress,omitempty"`

	// conditions are Complete, Failed and Stuck, for kubectl wait, and
	// Reconciling and Stalled, for kstatus.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// startedAt is when it left Pending.
	// +optional
	StartedAt *metav1.Time `json:"startedAt,omitempty"`

	// finishedAt is when it ended.
	// +optional
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`

	// phaseStartedAt is when the current phase was entered.
	// +optional
	PhaseStartedAt *metav1.Time `json:"phaseStartedAt,omitempty"`

	// deadline is when the current phase times out. There is none during a pause.
	// +optional
	Deadline *metav1.Time `json:"deadline,omitempty"`

	// progressAt is when progress was last made, moved on by any pause since.
	// +optional
	ProgressAt *metav1.Time `json:"progressAt,omitempty"`

	// stuckAt is when it counts as stuck unless it makes progress.
	// +optional
	StuckAt *metav1.Time `json:"stuckAt,omitempty"`

	// pausedAt is when the current pause took effect.
	// +optional
	PausedAt *metav1.Time `json:"pausedAt,omitempty"`

	// pausedSeconds sums the finished pauses of the current phase.
	// +optional
	PausedSeconds int64 `json:"pausedSeconds,omitempty"`

	// cause is the failure, timeout or cancel that ended the work.
	// +optional
	Cause *Cause `json:"cause,omitempty"`
}

// IsStuck reports whether, at the given time, it has gone too long without progress.
func (s *PhaseStatus) IsStuck(now time.Time) bool {
	return s.StuckAt != nil && !now.Before(s.StuckAt.Time)
}

// Cause is why the work ended early.
type Cause struct {
	// event is Failed, TimedOut or Cancelled.
	// +kubebuilder:validation:Enum=Failed;TimedOut;Cancelled
	Event string `json:"event"`
	// phase is where it happened.
	Phase Phase `json:"phase"`
	// reason says why in one word.
	// +optional
	Reason Reason `json:"reason,omitempty"`
	// message gives the details.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message,omitempty"`
}

// PhaseEntry is one line of an operation's history.
type PhaseEntry struct {
	// phase is the phase that was entered.
	Phase Phase `json:"phase"`
	// startedAt is when.
	StartedAt metav1.Time `json:"startedAt"`
}

// Record is what an operation's handlers have found out or resolved to do.
type Record struct {
	DatabaseRecord `json:",inline"`

	// blockers are what the operation waits for, most serious first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=10
	Blockers []Blocker `json:"blockers,omitempty"`

	// leftovers are what a rollback could not undo. Each needs a person.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Leftovers []Leftover `json:"leftovers,omitempty"`

	// locks are what the operation holds, or held, to itself.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=400
	Locks []string `json:"locks,omitempty"`

	// target is the identity that the operation is pinned to.
	// +optional
	Target *NodeIdentity `json:"target,omitempty"`

	// replacement is the machine that a Cycle, or a Join from a pool, has made.
	// +optional
	Replacement *Replacement `json:"replacement,omitempty"`

	// machine is the state of the dealings with the machine provider.
	// +optional
	Machine *MachineRecord `json:"machine,omitempty"`

	// drain is the state of the drain.
	// +optional
	Drain *DrainRecord `json:"drain,omitempty"`

	// upgrade is the state of the upgrade.
	// +optional
	Upgrade *UpgradeRecord `json:"upgrade,omitempty"`

	// hooks are the hooks that have been started or have passed.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Hooks []HookRecord `json:"hooks,omitempty"`
}

// Blocker is one object that an operation waits for.
type Blocker struct {
	// kind is the kind of object, or Hook.
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind"`
	// namespace is the object's, if it has one.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace,omitempty"`
	// name is the object's.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// reason says in one word why it blocks.
	Reason Reason `json:"reason"`
	// by names the budgets, finalizers or volumes that hold the object.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=10
	// +kubebuilder:validation:items:MaxLength=320
	By []string `json:"by,omitempty"`
	// message gives the details.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message,omitempty"`
}

// Leftover is something that a rollback left behind.
type Leftover struct {
	// kind is Node, Pod, Machine, Job, Hook or the kind of another object.
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind"`
	// name identifies it.
	// +kubebuilder:validation:MaxLength=1024
	Name string `json:"name"`
	// message says what is left, and why.
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message"`
}

// NodeIdentity tells a node from any namesake.
type NodeIdentity struct {
	// name is the Node's name.
	// +optional
	Name ObjectName `json:"name,omitempty"`
	// uid is the Node's UID.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Type=string
	UID types.UID `json:"uid,omitempty"`
	// providerID identifies the machine.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	ProviderID string `json:"providerID,omitempty"`
}

// Replacement is a machine that an operation has made, and its Node once that has registered.
type Replacement struct {
	NodeIdentity `json:",inline"`

	// fate is Kept once the node may run pods, after which no rollback
	// terminates it, or Discarded once a rollback has resolved to terminate it.
	// +optional
	Fate Fate `json:"fate,omitempty"`
}

// Fate is what becomes of a replacement.
// +kubebuilder:validation:Enum=Kept;Discarded
type Fate string

// The fates of a replacement.
const (
	FateKept      Fate = "Kept"
	FateDiscarded Fate = "Discarded"
)

// MachineRecord is the state of the dealings with the machine provider.
type MachineRecord struct {
	// pool is where the machines belong.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Pool string `json:"pool,omitempty"`
	// zone is where the new machine belongs.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Zone string `json:"zone,omitempty"`
	// newestNodeAt is when the cluster's newest node had registered as the operation
	// began. A later one may be the machine of a launch whose reply was lost.
	// For the controller's own use.
	// +optional
	NewestNodeAt *metav1.Time `json:"newestNodeAt,omitempty"`
	// newestNodes are the UIDs of the nodes that had registered in that second.
	// For the controller's own use.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=64
	NewestNodes []string `json:"newestNodes,omitempty"`
	// memo is the provider's own note of how far it got.
	// For the controller's own use.
	// +optional
	// +kubebuilder:validation:MaxLength=32768
	Memo string `json:"memo,omitempty"`
}

// DrainRecord is the state of a drain.
type DrainRecord struct {
	// cordonedAt is when the node was cordoned and excluded from load balancers.
	CordonedAt metav1.Time `json:"cordonedAt"`
	// pods is how many pods had to leave.
	// +optional
	Pods int32 `json:"pods,omitempty"`
	// waitExpired is set once onTimeout: Force has ended the wait for chosen pods.
	// For the controller's own use.
	// +optional
	WaitExpired bool `json:"waitExpired,omitempty"`
	// forced is set once onTimeout: Force has ended the evictions.
	// +optional
	Forced bool `json:"forced,omitempty"`
	// labelsRestored is set once a rollback has put removeLabels back.
	// For the controller's own use.
	// +optional
	LabelsRestored bool `json:"labelsRestored,omitempty"`
	// rollbackFrom is the newest resource version among the node's pods when a rollback
	// began. No patch that was sent before can land on a pod that has changed since.
	// For the controller's own use.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	RollbackFrom string `json:"rollbackFrom,omitempty"`
	// tolerating are the pods that no cordon keeps away, and that get their one eviction.
	// For the controller's own use.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1024
	Tolerating []ToleratingPod `json:"tolerating,omitempty"`
	// displaced are the workloads that awaitWorkloads waits for.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1024
	Displaced []Workload `json:"displaced,omitempty"`
	// returned are pods, as NAMESPACE/NAME, that came straight back and were left on the node.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=10
	// +kubebuilder:validation:items:MaxLength=320
	Returned []string `json:"returned,omitempty"`
	// surgingIn are the namespaces in which a surge may have changed pods. Each is saved before the first change.
	// For the controller's own use.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1024
	SurgingIn []NamespaceName `json:"surgingIn,omitempty"`
	// unsurged are the first pods that a Surge rule matched and that could not surge, and why.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Unsurged []UnsurgedPod `json:"unsurged,omitempty"`
}

// ToleratingPod is a pod whose successor may come back to a cordoned node.
type ToleratingPod struct {
	// uid is the pod's.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Type=string
	UID types.UID `json:"uid"`
	// ownerUID is its controller's.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Type=string
	OwnerUID types.UID `json:"ownerUID"`
	// stem is the start of the pod's name, which a successor shares. It is
	// set under a controller whose kind is unknown, and which may own unlike pods.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Stem string `json:"stem,omitempty"`
}

// Workload is a ReplicaSet or a StatefulSet.
type Workload struct {
	// kind is ReplicaSet or StatefulSet.
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind"`
	// namespace is the workload's.
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace"`
	// name is the workload's.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// UpgradeRecord is the state of an upgrade.
type UpgradeRecord struct {
	// bootID is the node's from before the upgrade.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	BootID string `json:"bootID,omitempty"`
	// fromVersion is the kubelet's from before the upgrade.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	FromVersion string `json:"fromVersion,omitempty"`
	// job is the Job that does the upgrade.
	// +optional
	Job *JobRecord `json:"job,omitempty"`
}

// JobRecord pins a Job in the controller's namespace. It is saved before the Job may run.
type JobRecord struct {
	// name is the Job's.
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// uid is the Job's.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Type=string
	UID types.UID `json:"uid"`
}

// HookRecord is the state of one hook.
type HookRecord struct {
	// name is the hook's.
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// passed is set once it has passed. It is then never run again.
	// +optional
	Passed bool `json:"passed,omitempty"`
	// job is the Job of a hook of that kind.
	// +optional
	Job *JobRecord `json:"job,omitempty"`
}
