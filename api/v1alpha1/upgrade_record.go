package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// PendingChecksAnnotationPrefix starts the annotation that lists the checks which a target has not passed
// since an Upgrade changed it. It ends in "node" on a Node, and in a member's name on a DatabaseCluster.
const PendingChecksAnnotationPrefix = "pending-checks.nodeops.dev/"

// PrepareAnnotation, set to "true" on an Upgrade's PodTemplate, runs the template twice: before the node
// is cordoned, with NODEOPS_STAGE=prepare, and after it is drained, with NODEOPS_STAGE=apply.
const PrepareAnnotation = "nodeops.dev/prepare"

// The reasons with which the phase Preparing can end.
const (
	ReasonPrepareFailed  Reason = "PrepareFailed"
	ReasonPrepareSkipped Reason = "PrepareSkipped"
)

// UpgradeRecord is the progress of an upgrade.
type UpgradeRecord struct {
	// bootID is the node's boot ID before the upgrade.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	BootID string `json:"bootID,omitempty"`
	// fromVersion is the kubelet's version before the upgrade.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	FromVersion string `json:"fromVersion,omitempty"`
	// prepareJob is the Job that runs the template's prepare stage, before the node is cordoned.
	// +optional
	PrepareJob *JobRecord `json:"prepareJob,omitempty"`
	// job is the Job that performs the upgrade.
	// +optional
	Job *JobRecord `json:"job,omitempty"`
	// earlyRebootAt is when the controller noticed a reboot that happened before the Job's pod had started.
	// The controller uses it to decide whether the Job caused the reboot.
	// +optional
	EarlyRebootAt *metav1.Time `json:"earlyRebootAt,omitempty"`
	// earlierFailure is set if an earlier Upgrade of the same target failed.
	// +optional
	EarlierFailure *EarlierFailure `json:"earlierFailure,omitempty"`
}

// EarlierFailure describes an earlier Upgrade of the same target that failed.
type EarlierFailure struct {
	// held is set if the target had a Failed hold when this operation started.
	// +optional
	Held bool `json:"held,omitempty"`
	// request is the request named in that hold. If this operation fails too, a retry of that request can still
	// upgrade the target.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Request string `json:"request,omitempty"`
	// checksOnly is set if the target already has the version, so only the checks run again.
	// +optional
	ChecksOnly bool `json:"checksOnly,omitempty"`
	// displaced are the workloads that the failed Upgrade was still waiting for because of awaitWorkloads.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1024
	Displaced []Workload `json:"displaced,omitempty"`
}

// JobRecord identifies a Job in the controller's namespace. It is saved before the Job starts.
type JobRecord struct {
	// name is the name of the Job.
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// uid is the UID of the Job.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Type=string
	UID types.UID `json:"uid"`
}
