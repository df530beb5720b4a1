package fleet

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/admission"
	"github.com/nodeops-dev/nodeops/internal/window"
)

// Gate returns what keeps a request from starting any operation, and the state of its windows.
// It counts the failures itself, since the request's status hears of one only after the slot is free.
func Gate(request *v1alpha1.NodeOperationRequest, latest []*v1alpha1.NodeOperation, now time.Time) (admission.Wait, window.State) {
	windows, err := window.Parse(request.Spec.Windows)
	state := windows.At(now)
	var wait admission.Wait
	switch phase := request.Status.Phase; {
	case request.Spec.Cancel || request.DeletionTimestamp != nil:
		wait = admission.Waitf(v1alpha1.ReasonCancelled, "the request is cancelled")
	case phase != v1alpha1.PhaseRunning && phase != v1alpha1.PhaseHalted:
		wait = admission.Waitf(v1alpha1.ReasonQueued, "the request is not running")
	case Halts(request, latest):
		wait = admission.Waitf(v1alpha1.ReasonMaxFailures, "more than %d failed", request.Spec.MaxFailures)
	case request.Spec.Paused:
		wait = admission.Waitf(v1alpha1.ReasonPaused, "spec.paused is set")
	case err != nil:
		wait = admission.Waitf(v1alpha1.ReasonInvalidSpec, "%v", err)
	case !state.Open:
		wait = admission.Waitf(v1alpha1.ReasonOutsideWindow, "the next window opens at %s", state.Opens.UTC().Format(time.RFC3339))
	}
	return wait, state
}

// Selected returns the names of the request's targets, of their replacements,
// and of whatever else its selector matches now.
func Selected(request *v1alpha1.NodeOperationRequest, latest []*v1alpha1.NodeOperation, nodes []corev1.Node) map[string]bool {
	selected := make(map[string]bool, len(latest))
	for _, name := range request.Spec.Nodes {
		selected[string(name)] = true
	}
	for _, child := range latest {
		selected[string(child.Spec.Node)] = true
		if replacement := child.Status.Replacement; replacement != nil {
			selected[string(replacement.Name)] = true
		}
	}
	if selector, err := request.Spec.NodeSelector.Compile(); err == nil && request.Spec.NodeSelector != nil {
		for i := range nodes {
			if selector.Matches(labels.Set(nodes[i].Labels)) {
				selected[nodes[i].Name] = true
			}
		}
	}
	return selected
}

// Limits resolves a request's limits for admission.
func Limits(request *v1alpha1.NodeOperationRequest, latest []*v1alpha1.NodeOperation, nodes []corev1.Node) *admission.Request {
	spec, total := &request.Spec, int(request.Status.Total)
	limits := &admission.Request{
		Concurrency:     max(Scale(spec.Concurrency, total), 1),
		OneGroupAtATime: spec.OneGroupAtATime,
		PerGroup:        map[string]int{},
		Begun:           map[string]bool{},
	}
	if spec.GroupBy != "" {
		sizes := map[string]int{}
		for _, child := range latest {
			group := child.Annotations[v1alpha1.GroupAnnotation]
			sizes[group]++
			limits.Begun[group] = limits.Begun[group] || child.Status.StartedAt != nil || RetryOf(child) > 0
		}
		for group, size := range sizes {
			limits.PerGroup[group] = Scale(spec.ConcurrencyPerGroup, size)
		}
	}
	if phase := request.Status.Phase; spec.MaxUnavailable != nil && (phase == v1alpha1.PhaseRunning || phase == v1alpha1.PhaseHalted) {
		limits.MaxUnavailable, limits.Selected = Scale(spec.MaxUnavailable, total), Selected(request, latest, nodes)
	}
	return limits
}
