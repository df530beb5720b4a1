package v1alpha1

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// MemberReference names a pod of a DatabaseCluster.
type MemberReference struct {
	// namespace is the namespace of the DatabaseCluster.
	Namespace NamespaceName `json:"namespace"`

	// name is the name of the pod, such as mysql-0.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?-(0|[1-9][0-9]{0,8})$`
	Name string `json:"name"`
}

func (r MemberReference) String() string { return string(r.Namespace) + "/" + r.Name }

// DecommissionSpec allows the Decommission of a member to take steps that can lose data.
type DecommissionSpec struct {
	// deleteVolumes deletes the member's PersistentVolumeClaims after it has left the database. By default they are
	// kept, even if the StatefulSet's retention policy would delete them.
	// +optional
	DeleteVolumes bool `json:"deleteVolumes,omitempty"`

	// removeDead allows the removal of a member that does not respond, by asking another member to remove it. Data
	// that was only on the dead member is lost.
	// +optional
	RemoveDead bool `json:"removeDead,omitempty"`
}

// DatabaseTarget chooses the members of a DatabaseCluster.
// +kubebuilder:validation:XValidation:rule="!has(self.replicas) || has(self.rack)",message="replicas needs rack",fieldPath=".replicas"
type DatabaseTarget struct {
	// namespace is the namespace of the DatabaseCluster.
	Namespace NamespaceName `json:"namespace"`

	// name is the name of the DatabaseCluster.
	Name ObjectName `json:"name"`

	// rack names one StatefulSet of the database. The default is all of them.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Rack string `json:"rack,omitempty"`

	// replicas is the number of members that a Join or a Decommission scales the rack to.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=200
	Replicas *int32 `json:"replicas,omitempty"`
}

// DatabaseRecord is the part of an operation's status that concerns databases.
type DatabaseRecord struct {
	// member is the progress of an operation on a database member.
	// +optional
	Member *MemberRecord `json:"member,omitempty"`

	// switchover is set while the operation moves a database's primary to another member.
	// +optional
	Switchover *Switchover `json:"switchover,omitempty"`

	// handOvers are the most recent finished switchovers, oldest first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	HandOvers []HandOver `json:"handOvers,omitempty"`

	// wantedLock is a database lock that the operation needs, and did not get when it started.
	// For the controller's own use.
	// +optional
	// +kubebuilder:validation:MaxLength=400
	WantedLock string `json:"wantedLock,omitempty"`

	// moved are the database members that were on the node. The operation waits until they are in service again.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Moved []MovedMember `json:"moved,omitempty"`
}

// MemberRecord identifies the member that an operation works on, and records its progress.
type MemberRecord struct {
	// database is the name of the DatabaseCluster.
	Database ObjectName `json:"database"`
	// rackUID is the UID of the member's StatefulSet. With the pod's ordinal, it identifies the member.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Type=string
	RackUID types.UID `json:"rackUID"`
	// podUID is the UID of the pod that the operation replaces.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Type=string
	PodUID types.UID `json:"podUID,omitempty"`
	// serverID is the host ID or UUID of the server that the operation removes.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	ServerID string `json:"serverID,omitempty"`
	// adopted is set if the member had a Failed hold, which this operation has taken over.
	// For the controller's own use.
	// +optional
	Adopted bool `json:"adopted,omitempty"`
	// new is set if a Join adds the member to its rack.
	// For the controller's own use.
	// +optional
	New bool `json:"new,omitempty"`
	// down is set if the server was not running, so the operation did not have to stop its traffic.
	// For the controller's own use.
	// +optional
	Down bool `json:"down,omitempty"`
	// snapshot is the tag of the snapshot that an Upgrade takes.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	Snapshot string `json:"snapshot,omitempty"`
	// layout is the progress of a layout migration.
	// +optional
	Layout *LayoutRecord `json:"layout,omitempty"`
	// operator is set if scylla-operator makes the change, and the operation follows it.
	// +optional
	Operator *OperatorRecord `json:"operator,omitempty"`
}

// LayoutRecord is the progress of a layout migration.
type LayoutRecord struct {
	// oldService is the StatefulSet's serviceName before the migration.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	OldService string `json:"oldService,omitempty"`
	// newService is the StatefulSet's serviceName after the migration.
	// +kubebuilder:validation:MaxLength=63
	NewService string `json:"newService"`
	// replicas is the number of replicas that the StatefulSet had, and gets again.
	Replicas int32 `json:"replicas"`
	// copyUID is the UID of the ConfigMap that has a copy of the StatefulSet.
	// For the controller's own use.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Type=string
	CopyUID types.UID `json:"copyUID,omitempty"`
	// resumed is set if an earlier attempt saved that copy.
	// For the controller's own use.
	// +optional
	Resumed bool `json:"resumed,omitempty"`
	// recreated is set once the StatefulSet has been created again, and rackUID is its new UID.
	// For the controller's own use.
	// +optional
	Recreated bool `json:"recreated,omitempty"`
}

// MovedMember is a database member that has to leave the operation's node.
type MovedMember struct {
	MemberReference `json:",inline"`
	// database is the name of the DatabaseCluster.
	Database ObjectName `json:"database"`
}

// Switchover is a move of a database's primary to another member.
type Switchover struct {
	// namespace is the namespace of the DatabaseCluster.
	Namespace NamespaceName `json:"namespace"`
	// database is the name of the DatabaseCluster.
	Database ObjectName `json:"database"`
	// from is the old primary.
	From ObjectName `json:"from"`
	// to is the new primary. If the database's operator chooses the new primary, this can change during Promoting.
	To ObjectName `json:"to"`
	// step is Fencing (the last checks), Promoting (the writes move to the new primary), Repointing (the replicas follow
	// the new primary) or Verifying. Once Promoting has begun, the switchover cannot be cancelled.
	Step SwitchoverStep `json:"step"`
	// stepStartedAt is when the step began.
	// +optional
	StepStartedAt metav1.Time `json:"stepStartedAt,omitzero"`
}

// HandOver is a finished switchover.
type HandOver struct {
	// namespace is the namespace of the DatabaseCluster.
	Namespace NamespaceName `json:"namespace"`
	// database is the name of the DatabaseCluster.
	Database ObjectName `json:"database"`
	// from is the old primary.
	From ObjectName `json:"from"`
	// to is the new primary.
	To ObjectName `json:"to"`
	// finishedAt is when the switchover was verified.
	FinishedAt metav1.Time `json:"finishedAt"`
}

func (h HandOver) String() string {
	return fmt.Sprintf("the primary of %s/%s moved from %s to %s", h.Namespace, h.Database, h.From, h.To)
}

// SwitchoverStep is a step of a switchover.
// +kubebuilder:validation:Enum=Fencing;Promoting;Repointing;Verifying
type SwitchoverStep string

// The steps of a switchover, in order.
const (
	Fencing    SwitchoverStep = "Fencing"
	Promoting  SwitchoverStep = "Promoting"
	Repointing SwitchoverStep = "Repointing"
	Verifying  SwitchoverStep = "Verifying"
)
