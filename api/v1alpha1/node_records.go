package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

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
