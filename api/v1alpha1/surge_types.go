package v1alpha1

// What a drain says of the pods under a Surge rule.
const (
	ReasonSurging   Reason = "Surging"
	ReasonNotSurged Reason = "NotSurged"
)

// Keys that a surge writes on pods.
const (
	// SurgeAnnotation keeps the label and the owner of a pod that has been taken out of its ReplicaSet.
	SurgeAnnotation = "nodeops.dev/surge"
	// SurplusLabel holds the UID of the operation that wants a replacement deleted again.
	SurplusLabel = "nodeops.dev/surplus"
	// DeletionCostAnnotation keeps the deletion cost that such a replacement had before.
	DeletionCostAnnotation = "nodeops.dev/deletion-cost"
)

// UnsurgedPod is a pod that a Surge rule matches, and that is evicted with no replacement first.
type UnsurgedPod struct {
	// pod is NAMESPACE/NAME.
	// +kubebuilder:validation:MaxLength=320
	Pod string `json:"pod"`
	// message says why it cannot surge.
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message"`
}
