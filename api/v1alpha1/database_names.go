package v1alpha1

// Annotations that nodeops reads or writes on a database's objects.
const (
	// LayoutAnnotation, on a DatabaseCluster, holds the version of its layout.
	LayoutAnnotation = "nodeops.dev/layout"
	// MemberHoldPrefix, followed by a member's name, holds its Failed hold on the DatabaseCluster.
	MemberHoldPrefix = "hold.nodeops.dev/"
	// QuiescedAnnotation is on the pod and the Service of a member that was taken out of service.
	QuiescedAnnotation = "nodeops.dev/quiesced"
	// LeavingAnnotation is on the pod of a member that has been told to leave.
	LeavingAnnotation = "nodeops.dev/leaving"
	// DecommissionedAnnotation is on the volume claims of a member that has left.
	DecommissionedAnnotation = "nodeops.dev/decommissioned"
	// UpdateStrategyAnnotation keeps the strategy of a StatefulSet that an upgrade holds at OnDelete.
	UpdateStrategyAnnotation = "nodeops.dev/update-strategy"
	// RetentionAnnotation keeps the whenScaled policy of a StatefulSet that is shrinking.
	RetentionAnnotation = "nodeops.dev/when-scaled"
)
