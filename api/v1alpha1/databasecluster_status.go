package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The conditions of a DatabaseCluster and of its racks.
const (
	// ConditionHealthy is true while every member serves.
	ConditionHealthy = "Healthy"
	// ConditionUpgrading is true while some member of a rack runs another image than its template.
	ConditionUpgrading = "Upgrading"
	// ConditionMemberLeaving is true while a member of a rack is being decommissioned.
	ConditionMemberLeaving = "MemberLeaving"
)

// DatabaseClusterStatus is what the members last said of themselves.
type DatabaseClusterStatus struct {
	// observedGeneration is the generation of the spec that this describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// readySummary is the ready members out of all members, as in 2/3, for kubectl get.
	// +kubebuilder:validation:MaxLength=32
	// +optional
	ReadySummary string `json:"readySummary,omitempty"`

	// primary is the member that takes writes, if there is exactly one.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Primary string `json:"primary,omitempty"`

	// racks has a line for each StatefulSet.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Racks []RackStatus `json:"racks,omitempty"`

	// conditions has Healthy.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// RackStatus describes one StatefulSet.
type RackStatus struct {
	// name is the StatefulSet's.
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// members is how many members the rack should have.
	Members int32 `json:"members"`

	// readyMembers is how many of them serve.
	ReadyMembers int32 `json:"readyMembers"`

	// versions lists every version that runs in the rack.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=200
	// +kubebuilder:validation:items:MaxLength=64
	// +optional
	Versions []string `json:"versions,omitempty"`

	// pods has a line for each member.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=200
	// +optional
	Pods []MemberStatus `json:"pods,omitempty"`

	// conditions has Healthy, Upgrading and MemberLeaving.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// MemberStatus describes one member.
type MemberStatus struct {
	// name is the pod's.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// node is where the pod is placed.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Node string `json:"node,omitempty"`

	// ready is true while the member serves.
	Ready bool `json:"ready"`

	// id is the server's host ID or UUID. It is kept while the server is down.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	ID string `json:"id,omitempty"`

	// version is what the server reports. It is kept while the server is down.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	Version string `json:"version,omitempty"`

	// drainedBy is the Drain that holds the member out of service.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	DrainedBy string `json:"drainedBy,omitempty"`

	// reason says why the member is not ready, or could not become the primary.
	// +optional
	Reason Reason `json:"reason,omitempty"`

	// message explains the reason.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Message string `json:"message,omitempty"`
}
