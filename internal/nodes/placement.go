package nodes

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// Admits reports whether the node is in service, and its labels and taints let
// the pod in. It knows nothing of free capacity, or of affinity between pods.
func Admits(node *corev1.Node, pod *corev1.Pod) bool {
	if !Serving(node) {
		return false
	}
	if selected, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); err != nil || !selected {
		return false
	}
	return !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !Tolerates(pod, taint)
	})
}

// Tolerates reports whether the pod tolerates the taint.
func Tolerates(pod *corev1.Pod, taint corev1.Taint) bool {
	return schedulinghelpers.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, &taint, true)
}

// Pins reports whether the volume is bound and would be lost with the node. A
// volume that is tied to a zone is not, even if the node is that zone's last.
func Pins(node *corev1.Node, volume *corev1.PersistentVolume) bool {
	affinity := volume.Spec.NodeAffinity
	if volume.Status.Phase != corev1.VolumeBound || affinity == nil || affinity.Required == nil {
		return false
	}
	if matches, err := schedulinghelpers.MatchNodeSelectorTerms(node, affinity.Required); err != nil || !matches {
		return false
	}
	if volume.Spec.Local != nil || volume.Spec.HostPath != nil {
		return true
	}
	// CSI drivers for local disks each have a topology key of their own, whose value is the node.
	namesNode := func(requirement corev1.NodeSelectorRequirement) bool {
		return requirement.Operator == corev1.NodeSelectorOpIn &&
			(requirement.Key == corev1.LabelHostname || slices.Contains(requirement.Values, node.Name))
	}
	return slices.ContainsFunc(affinity.Required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(term.MatchExpressions, namesNode) || slices.ContainsFunc(term.MatchFields, namesNode)
	})
}
