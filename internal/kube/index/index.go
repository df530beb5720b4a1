// Package index names the cache's indexes, and says how each is computed.
package index

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

// The indexes.
const (
	NodeProviderID = "providerID"
	AttachmentNode = "node"
	// OperationNode finds unfinished operations by their node's name, and by their replacement's provider ID.
	OperationNode = "node"
	// OperationLock finds unfinished operations by the locks that they hold.
	OperationLock = "lock"
	// OperationReplacement finds operations, finished or not, by their replacement's provider ID.
	OperationReplacement = "replacement"
	// VolumeClaim finds PersistentVolumes by their claim, as NAMESPACE/NAME.
	VolumeClaim = "claim"
	// DaemonSetPriorityClass finds DaemonSets by the priority class of their pods.
	DaemonSetPriorityClass = "priorityClass"
)

// Index is one index on one kind of object.
type Index struct {
	Object client.Object
	Name   string
	Keys   client.IndexerFunc
}

// All returns every index that the controllers and handlers rely on.
func All() []Index {
	return []Index{
		of(&corev1.Node{}, NodeProviderID, func(node *corev1.Node) []string { return []string{node.Spec.ProviderID} }),
		of(&storagev1.VolumeAttachment{}, AttachmentNode, func(a *storagev1.VolumeAttachment) []string { return []string{a.Spec.NodeName} }),
		of(&v1alpha1.NodeOperation{}, OperationNode, func(op *v1alpha1.NodeOperation) []string {
			if op.Status.Phase.Finished() {
				return nil
			}
			if op.Status.Replacement != nil {
				return []string{string(op.Spec.Node), op.Status.Replacement.ProviderID}
			}
			return []string{string(op.Spec.Node)}
		}),
		of(&v1alpha1.NodeOperation{}, OperationLock, func(op *v1alpha1.NodeOperation) []string {
			if op.Status.Phase.Finished() {
				return nil
			}
			return op.Status.Locks
		}),
		of(&v1alpha1.NodeOperation{}, OperationReplacement, func(op *v1alpha1.NodeOperation) []string {
			if replacement := op.Status.Replacement; replacement != nil {
				return []string{replacement.ProviderID}
			}
			return nil
		}),
		of(&corev1.PersistentVolume{}, VolumeClaim, func(volume *corev1.PersistentVolume) []string {
			if claim := volume.Spec.ClaimRef; claim != nil {
				return []string{claim.Namespace + "/" + claim.Name}
			}
			return nil
		}),
		of(&appsv1.DaemonSet{}, DaemonSetPriorityClass, func(set *appsv1.DaemonSet) []string {
			return []string{set.Spec.Template.Spec.PriorityClassName}
		}),
	}
}

func of[T client.Object](object T, name string, keys func(T) []string) Index {
	return Index{Object: object, Name: name, Keys: func(o client.Object) []string { return keys(o.(T)) }}
}
