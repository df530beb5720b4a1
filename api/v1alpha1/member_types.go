package v1alpha1

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// MemberReference names a pod of a DatabaseCluster.
type MemberReference struct {
	// namespace is the DatabaseCluster's.
	Namespace NamespaceName `json:"namespace"`

	// name is the pod's: its StatefulSet's name, a hyphen and its ordinal.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?-(0|[1-9][0-9]{0,8})$`
	Name string `json:"name"`
}

func (r MemberReference) String() string { return string(r.Namespace) + "/" + r.Name }

// DecommissionSpec holds what the Decommission of a member must be told that it may do.
type DecommissionSpec struct {
	// deleteVolumes deletes the member's volume claims once it has left. Without
	// it they are kept, whatever the StatefulSet's retention policy says.
	// +optional
	DeleteVolumes bool `json:"deleteVolumes,omitempty"`

	// removeDead removes a member that does not answer, through a live peer.
	// Data that only it held is lost.
	// +optional
	RemoveDead bool `json:"removeDead,omitempty"`
}

// DatabaseTarget chooses the members of a DatabaseCluster.
// +kubebuilder:validation:XValidation:rule="!has(self.replicas) || has(self.rack)",message="replicas needs rack",fieldPath=".replicas"
type DatabaseTarget struct {
	// namespace is the DatabaseCluster's.
	Namespace NamespaceName `json:"namespace"`

	// name is the DatabaseCluster's.
	Name ObjectName `json:"name"`

	// rack is one of its StatefulSets. Without it, every rack is chosen.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Rack string `json:"rack,omitempty"`

	// replicas is the size that a Join or a Decommission brings the rack to.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=200
	Replicas *int32 `json:"replicas,omitempty"`
}

// DatabaseRecord is what an operation remembers of databases.
type DatabaseRecord struct {
	// member is the state of an operation on a member.
	// +optional
	Member *MemberRecord `json:"member,omitempty"`

	// switchover is the hand-over of a primary that is under way.
	// +optional
	Switchover *Switchover `json:"switchover,omitempty"`

	// handOvers are the latest switchovers that were finished, oldest first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	HandOvers []HandOver `json:"handOvers,omitempty"`

	// wantedLock is a database's lock that the operation found it needs after it had started.
	// For the controller's own use.
	// +optional
	// +kubebuilder:validation:MaxLength=400
	WantedLock string `json:"wantedLock,omitempty"`

	// moved are the members that were on the node, and must serve again.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Moved []MovedMember `json:"moved,omitempty"`
}

// MemberRecord pins a member, and holds what was resolved about it.
type MemberRecord struct {
	// database is the DatabaseCluster's name.
	Database ObjectName `json:"database"`
	// rackUID is the StatefulSet's. With the ordinal, it is the member's identity.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Type=string
	RackUID types.UID `json:"rackUID"`
	// podUID is the pod that is to be replaced.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Type=string
	PodUID types.UID `json:"podUID,omitempty"`
	// serverID is the host ID or UUID of the server that is to leave.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	ServerID string `json:"serverID,omitempty"`
	// adopted is set if the member had a Failed hold.
	// For the controller's own use.
	// +optional
	Adopted bool `json:"adopted,omitempty"`
	// new is set if a Join adds the member to its rack.
	// For the controller's own use.
	// +optional
	New bool `json:"new,omitempty"`
	// down is set if the server did not run, so that there was nothing to quiesce.
	// For the controller's own use.
	// +optional
	Down bool `json:"down,omitempty"`
	// snapshot is the tag of the snapshot that an Upgrade takes.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	Snapshot string `json:"snapshot,omitempty"`
	// layout is the state of a layout migration.
	// +optional
	Layout *LayoutRecord `json:"layout,omitempty"`
}

// LayoutRecord is the state of a layout migration.
type LayoutRecord struct {
	// oldService is the headless Service that the members are named under.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	OldService string `json:"oldService,omitempty"`
	// newService is the one that they are to be named under.
	// +kubebuilder:validation:MaxLength=63
	NewService string `json:"newService"`
	// replicas is the size to return to.
	Replicas int32 `json:"replicas"`
	// copyUID is the ConfigMap that the StatefulSet is saved in.
	// For the controller's own use.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Type=string
	CopyUID types.UID `json:"copyUID,omitempty"`
	// resumed is set if an earlier attempt saved that copy.
	// For the controller's own use.
	// +optional
	Resumed bool `json:"resumed,omitempty"`
	// recreated is set once rackUID is the new StatefulSet's.
	// For the controller's own use.
	// +optional
	Recreated bool `json:"recreated,omitempty"`
}

// MovedMember is a member that an operation on a node displaces.
type MovedMember struct {
	MemberReference `json:",inline"`
	// database is the DatabaseCluster's name.
	Database ObjectName `json:"database"`
}

// Switchover is the hand-over of a primary.
type Switchover struct {
	// namespace is the DatabaseCluster's.
	Namespace NamespaceName `json:"namespace"`
	// database is the DatabaseCluster's name.
	Database ObjectName `json:"database"`
	// from is the old primary.
	From ObjectName `json:"from"`
	// to is the new one.
	To ObjectName `json:"to"`
	// step is saved before it is taken. From Promoting on, the switchover is
	// finished whatever else happens.
	Step SwitchoverStep `json:"step"`
}

// HandOver is a switchover that was finished.
type HandOver struct {
	// namespace is the DatabaseCluster's.
	Namespace NamespaceName `json:"namespace"`
	// database is the DatabaseCluster's name.
	Database ObjectName `json:"database"`
	// from is the old primary.
	From ObjectName `json:"from"`
	// to is the new one.
	To ObjectName `json:"to"`
	// finishedAt is when the other members were pointed at the new primary.
	FinishedAt metav1.Time `json:"finishedAt"`
}

func (h HandOver) String() string {
	return fmt.Sprintf("the primary of %s/%s moved from %s to %s", h.Namespace, h.Database, h.From, h.To)
}

// SwitchoverStep is how far a switchover has come.
// +kubebuilder:validation:Enum=Fencing;Promoting;Repointing
type SwitchoverStep string

// The steps of a switchover, in order.
const (
	Fencing    SwitchoverStep = "Fencing"
	Promoting  SwitchoverStep = "Promoting"
	Repointing SwitchoverStep = "Repointing"
)
