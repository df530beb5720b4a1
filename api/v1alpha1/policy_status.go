package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NodeOperationPolicyStatus is what a policy sees, and all that it needs to carry
// on after a restart. Its size does not grow with the fleet.
type NodeOperationPolicyStatus struct {
	// observedGeneration is the generation of the spec that this status answers.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// reason says in one word what the policy does, or why it does nothing.
	// +optional
	Reason Reason `json:"reason,omitempty"`

	// message gives the details.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message,omitempty"`

	// conditions are Ready, which is true while no node has drifted and nothing is
	// left to do, Drifted, and Reconciling and Stalled, for kstatus.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// selected is how many nodes nodeSelector matches.
	// +optional
	Selected int32 `json:"selected"`

	// drifted is how many of them have drifted. It is zero while a trigger cannot be read.
	// +optional
	Drifted int32 `json:"drifted"`

	// triggers counts the drifted nodes for each trigger in the spec. A node may count for several.
	// +optional
	// +kubebuilder:validation:MaxProperties=8
	Triggers map[Trigger]int32 `json:"triggers,omitempty"`

	// why is triggers on one line.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Why string `json:"why,omitempty"`

	// nodes is a sample of the drifted nodes.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=10
	Nodes []DriftedNode `json:"nodes,omitempty"`

	// request is the name of the latest request that still exists.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Request string `json:"request,omitempty"`

	// requests is how many requests the policy has created.
	// +optional
	Requests int64 `json:"requests,omitempty"`

	// schedule is the state of triggers.schedule.
	// +optional
	Schedule *ScheduleStatus `json:"schedule,omitempty"`

	// rolled is a sample of the nodes that its operations have left behind, which
	// it watches for a trigger that stays or comes back. Those not cured come first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Rolled []RolledNode `json:"rolled,omitempty"`

	// sightings are the oldest first sightings of marks that have a "for" and no time of their own.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Sightings []Sighting `json:"sightings,omitempty"`

	// revision is a hash of the triggers and the operation's template, which rolled is about.
	// +optional
	// +kubebuilder:validation:MaxLength=16
	Revision string `json:"revision,omitempty"`

	// observedRetry is the value of spec.retry at which rolled was last emptied.
	// +optional
	ObservedRetry int32 `json:"observedRetry,omitempty"`
}

// Trigger is a kind of trigger, by the name of its field.
// +kubebuilder:validation:MaxLength=32
type Trigger string

// The kinds of trigger.
const (
	TriggerOutdatedMachine Trigger = "outdatedMachine"
	TriggerDaemonSets      Trigger = "daemonSets"
	TriggerMaxAge          Trigger = "maxAge"
	TriggerKubeletBelow    Trigger = "kubeletBelow"
	TriggerMarks           Trigger = "marks"
	TriggerSchedule        Trigger = "schedule"
)

// DriftedNode is one drifted node.
type DriftedNode struct {
	// name is the node's.
	Name ObjectName `json:"name"`
	// why says what has drifted.
	// +kubebuilder:validation:MaxLength=200
	Why string `json:"why"`
	// deferred says why no request would take the node now.
	// +optional
	// +kubebuilder:validation:MaxLength=200
	Deferred string `json:"deferred,omitempty"`
}

// ScheduleStatus is the state of a schedule.
type ScheduleStatus struct {
	ScheduleTrigger `json:",inline"`

	// next is when it is due. It stays in the past until a request has been created for it.
	Next metav1.Time `json:"next"`
}

// RolledNode is a node as an operation left it: the upgraded one, or a replacement.
type RolledNode struct {
	// name is the node's.
	Name ObjectName `json:"name"`
	// uid is the node's.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Type=string
	UID types.UID `json:"uid"`
	// operation is the name of the operation.
	// +kubebuilder:validation:MaxLength=253
	Operation string `json:"operation"`
	// at is when it succeeded.
	At metav1.Time `json:"at"`
	// rolls is how often in a row this node, and those that it replaced, were rolled and soon drifted again.
	Rolls int32 `json:"rolls"`
	// state is Cured, Relapsed or NotCured. One that is NotCured stops the policy.
	State CureState `json:"state"`
}

// CureState is how a node has fared since its operation.
// +kubebuilder:validation:Enum=Cured;Relapsed;NotCured
type CureState string

// The states of a rolled node.
const (
	Cured    CureState = "Cured"
	Relapsed CureState = "Relapsed"
	NotCured CureState = "NotCured"
)

// Sighting is when a mark was first seen on a node.
type Sighting struct {
	// node is the node's UID.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Type=string
	Node types.UID `json:"node"`
	// mark is its kind, key and value.
	// +kubebuilder:validation:MaxLength=600
	Mark string `json:"mark"`
	// since is when.
	Since metav1.Time `json:"since"`
}
