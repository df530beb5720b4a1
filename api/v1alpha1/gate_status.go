package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Reasons why a gate is closed. An operation or a request that a gate holds has the same reason.
const (
	ReasonGateInvalid      Reason = "GateInvalid"
	ReasonGateBlackout     Reason = "GateBlackout"
	ReasonGateCheckFailing Reason = "GateCheckFailing"
	ReasonGateStabilizing  Reason = "GateStabilizing"
	ReasonGateConcurrency  Reason = "GateConcurrency"
)

// ConditionOpen, on a gate, has the same value as status.open.
const ConditionOpen = "Open"

// GateKind is the kind of a gate. It is also the kind of the blocker of an operation that a gate holds.
const GateKind = "NodeOperationGate"

// NodeOperationGateStatus says whether a gate is open, why not, and how many operations wait.
type NodeOperationGateStatus struct {
	// observedGeneration is the generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// open is false if the gate is closed for any node or group, or if operations wait for its concurrency.
	// +optional
	Open bool `json:"open"`

	// reason says in one word why the gate is closed. It is empty while the gate is open.
	// +optional
	Reason Reason `json:"reason,omitempty"`

	// message gives the details.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message,omitempty"`

	// waiting is how many queued operations the gate holds. Paused operations, and those outside their window, do not count.
	// +optional
	Waiting int32 `json:"waiting"`

	// waitingSince is since when operations have waited at the gate while none has started under it.
	// It is unset while none waits, and during a blackout.
	// +optional
	WaitingSince *metav1.Time `json:"waitingSince,omitempty"`

	// checks lists the groups or nodes for which the check does not pass, or has not passed for long enough.
	// A check that has one result for the whole gate has at most one entry.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Checks []GateCheckStatus `json:"checks,omitempty"`

	// conditions are Open, Ready and Stalled. A gate is Ready unless it is invalid, so that GitOps tools do not wait for it to open.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// GateCheckStatus says why a gate's check keeps it closed for one group or node.
type GateCheckStatus struct {
	// group is NAMESPACE/VALUE, if the gate has pods.groupBy.
	// +optional
	// +kubebuilder:validation:MaxLength=127
	Group string `json:"group,omitempty"`

	// node is set if the check depends on the node.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Node string `json:"node,omitempty"`

	// reason is GateCheckFailing or GateStabilizing.
	Reason Reason `json:"reason"`

	// message gives the details.
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message"`
}

// GateRecord is a gate, or one group of a gate, that an operation runs under.
type GateRecord struct {
	// name is the gate's name.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// group is NAMESPACE/VALUE, if the gate has pods.groupBy.
	// +optional
	// +kubebuilder:validation:MaxLength=127
	Group string `json:"group,omitempty"`

	// pods is how many of the group's pods the drain had to evict. Once fewer are left, evictions no longer wait for the check.
	// For the controller's own use.
	// +optional
	Pods int32 `json:"pods,omitempty"`
}
