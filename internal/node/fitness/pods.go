package fitness

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/kube/cached"
	"github.com/nodeops-dev/nodeops/internal/kube/index"
	"github.com/nodeops-dev/nodeops/internal/node/drain"
	"github.com/nodeops-dev/nodeops/internal/node/placement"
)

// Move checks whether the pods of an old node could be scheduled on its replacement, or on any other node.
type Move struct {
	// Cache reads Nodes and PersistentVolumes. Live lists pods, for UnschedulableWithAffinity only.
	Cache, Live client.Reader
	// Old is the name of the old node.
	Old         string
	Replacement *corev1.Node
}

// MustMove returns the leaving pods that need another node: their controller will create them again, and nothing pins them to this one.
func MustMove(ctx context.Context, cache client.Reader, node *corev1.Node, leaving []drain.Decision) (moving []*corev1.Pod, err error) {
	listNodes := sync.OnceValues(func() ([]*corev1.Node, error) { return cached.Nodes(ctx, cache) })
	for _, decision := range leaving {
		// A pod in a surge has no controller, and its successor exists already.
		pod := decision.Pod
		owner := metav1.GetControllerOfNoCopy(pod)
		if owner == nil || owner.Kind == "DaemonSet" || pod.DeletionTimestamp != nil ||
			(decision.Action == drain.Wait && owner.Kind == "Job") || namesNode(pod, node) {
			continue
		}
		volumes, err := volumesOf(ctx, cache, pod)
		if err != nil {
			return nil, err
		}
		pinned := false
		for i := 0; i < len(volumes) && !pinned; i++ {
			if pinned, err = placement.IsPinned(&volumes[i], node, listNodes); err != nil {
				return nil, err
			}
		}
		if !pinned {
			moving = append(moving, pod)
		}
	}
	return moving, nil
}

// namesNode reports whether the pod asks for this very node, by its name or its hostname.
func namesNode(pod *corev1.Pod, node *corev1.Node) bool {
	isNode := func(key string, values ...string) bool {
		return len(values) == 1 && (values[0] == node.Name || key == corev1.LabelHostname)
	}
	if len(lo.PickBy(pod.Spec.NodeSelector, func(key, value string) bool { return isNode(key, value) })) > 0 {
		return true
	}
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return drain.PlacedByCreator(pod)
	}
	// Terms are alternatives, so each of them must name the node.
	return drain.PlacedByCreator(pod) || !slices.ContainsFunc(affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms,
		func(term corev1.NodeSelectorTerm) bool {
			return !slices.ContainsFunc(slices.Concat(term.MatchExpressions, term.MatchFields), func(r corev1.NodeSelectorRequirement) bool {
				return r.Operator == corev1.NodeSelectorOpIn && isNode(r.Key, r.Values...)
			})
		})
}

func volumesOf(ctx context.Context, cache client.Reader, pods ...*corev1.Pod) (volumes []corev1.PersistentVolume, err error) {
	for _, pod := range pods {
		for _, source := range pod.Spec.Volumes {
			if source.PersistentVolumeClaim == nil {
				continue
			}
			var bound corev1.PersistentVolumeList
			claim := pod.Namespace + "/" + source.PersistentVolumeClaim.ClaimName
			if err := cache.List(ctx, &bound, client.MatchingFields{index.VolumeClaim: claim}, client.UnsafeDisableDeepCopy); err != nil {
				return nil, fmt.Errorf("find the volume of claim %s: %w", claim, err)
			}
			volumes = append(volumes, bound.Items...)
		}
	}
	return volumes, nil
}

// Unschedulable returns a blocker for each pod that no node could take because of its node selector, node
// affinity, tolerations or volumes. It makes no API call, and lists nodes only if the replacement does not fit.
func (m Move) Unschedulable(ctx context.Context, pods []*corev1.Pod) ([]v1alpha1.Blocker, error) {
	volumes, err := volumesOf(ctx, m.Cache, pods...)
	if err != nil {
		return nil, err
	}
	replacementOnly := placement.NewSnapshot([]corev1.Node{inService(m.Replacement)}, nil, volumes).Without(nil)
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return replacementOnly.FitsIgnoringPods(pod) == "" })
	if len(pods) == 0 {
		return nil, nil
	}
	simulation, err := m.simulation(ctx, nil, volumes)
	if err != nil {
		return nil, err
	}
	return unschedulableBlockers(pods, simulation.FitsIgnoringPods), nil
}

// UnschedulableWithAffinity is Unschedulable with pod affinity, anti-affinity and topology spread too.
// It lists the pods that those select. onReplacement are the pods that run on the replacement.
func (m Move) UnschedulableWithAffinity(ctx context.Context, pods, onReplacement []*corev1.Pod) ([]v1alpha1.Blocker, error) {
	others, err := m.listSelected(ctx, pods, onReplacement)
	if err != nil {
		return nil, err
	}
	volumes, err := volumesOf(ctx, m.Cache, pods...)
	if err != nil {
		return nil, err
	}
	simulation, err := m.simulation(ctx, others, volumes)
	if err != nil {
		return nil, err
	}
	return unschedulableBlockers(pods, simulation.Fits), nil
}

// listSelected adds to known the pods that the moving pods' constraints select, with one call for each distinct selector.
func (m Move) listSelected(ctx context.Context, moving, known []*corev1.Pod) ([]*corev1.Pod, error) {
	all, asked := slices.Clone(known), map[string]bool{}
	for _, pod := range moving {
		for _, query := range placement.Queries(pod) {
			key := query.Namespace + "/" + query.Selector.String()
			if asked[key] {
				continue
			}
			asked[key] = true
			var found corev1.PodList
			// Version 0 is answered from the API server's cache, and spares etcd a scan of the namespace.
			if err := m.Live.List(ctx, &found, &client.ListOptions{
				Namespace: query.Namespace, LabelSelector: query.Selector, Raw: &metav1.ListOptions{ResourceVersion: "0"},
			}); err != nil {
				return nil, fmt.Errorf("list the pods that %s/%s is scheduled with: %w", pod.Namespace, pod.Name, err)
			}
			all = append(all, lo.ToSlicePtr(found.Items)...)
		}
	}
	return lo.UniqBy(all, func(pod *corev1.Pod) types.UID { return pod.UID }), nil
}

// simulation returns the cluster with the replacement in service and the old node gone.
func (m Move) simulation(ctx context.Context, pods []*corev1.Pod, volumes []corev1.PersistentVolume) (*placement.Simulation, error) {
	var all corev1.NodeList
	if err := m.Cache.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	others := slices.DeleteFunc(all.Items, func(node corev1.Node) bool { return node.Name == m.Replacement.Name })
	// A replacement may have the old node's name.
	removed := map[string]bool{m.Old: m.Old != m.Replacement.Name}
	return placement.NewSnapshot(slices.Insert(others, 0, inService(m.Replacement)), pods, volumes).Without(removed), nil
}

func unschedulableBlockers(pods []*corev1.Pod, fits func(*corev1.Pod) (why string)) (blockers []v1alpha1.Blocker) {
	for _, pod := range pods {
		if why := fits(pod); why != "" {
			blockers = append(blockers, v1alpha1.Blocker{
				Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, Reason: v1alpha1.ReasonNoNodeForPod,
				Message: fmt.Sprintf("no node fits pod %s/%s: %s", pod.Namespace, pod.Name, why),
			})
		}
	}
	return blockers
}

// RecordMoved records the moving pods, so that Successors can find the pods that take their place.
func RecordMoved(record *v1alpha1.ReadinessRecord, moving []*corev1.Pod) {
	for _, pod := range moving {
		if id := successorKey(pod); len(id) <= v1alpha1.MaxReadinessNoteLength && !slices.Contains(record.Moved, id) {
			record.Moved = append(record.Moved, id)
		}
	}
	record.Moved = truncate(record.Moved)
}

// Successors returns the pods that replace a pod which the record lists as moved.
func Successors(record *v1alpha1.ReadinessRecord, pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || drain.Finished(pod) || !slices.Contains(record.Moved, successorKey(pod))
	})
}

// successorKey returns what a pod and its successor share. The pods of a StatefulSet or of
// an operator may each have their own volumes, so those go by name and not by controller.
func successorKey(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && slices.Contains([]string{"ReplicaSet", "ReplicationController", "Job"}, owner.Kind) {
		return string(owner.UID)
	}
	return pod.Namespace + "/" + pod.Name
}
