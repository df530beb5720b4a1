package fleet

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/node/drain"
	"github.com/nodeops-dev/nodeops/internal/rollout/admission"
	"github.com/nodeops-dev/nodeops/internal/rollout/gates"
	"github.com/nodeops-dev/nodeops/internal/rollout/restore"
	"github.com/nodeops-dev/nodeops/internal/rollout/window"
)

// StartBlocker returns what keeps a running request from starting any operation, and the state of its windows. It counts the
// failures itself, because the request's status shows one only after its slot is free. Pass the result of Current as
// latest.
func StartBlocker(request *v1alpha1.NodeOperationRequest, latest []*v1alpha1.NodeOperation, now time.Time) (admission.Wait, window.State) {
	windows, err := window.Parse(request.Spec.Windows)
	err = cmp.Or(err, CheckStages(request.Spec.Stages))
	state := windows.At(now)
	var wait admission.Wait
	switch {
	case request.Spec.Cancel || request.DeletionTimestamp != nil:
		wait = admission.Waitf(v1alpha1.ReasonCancelled, "the request is cancelled")
	case restore.Restored(request):
		wait = admission.Waitf(v1alpha1.ReasonRestored, "the request was restored from a backup")
	case ExceedsMaxFailures(request, latest):
		wait = admission.Waitf(v1alpha1.ReasonMaxFailures, "more operations have failed than maxFailures (%d) allows", request.Spec.MaxFailures)
	case HaltedByHealthCheck(request):
		wait = admission.Waitf(v1alpha1.ReasonHealthCheckFailed, "health check %s has failed", request.Status.HealthCheckFailure.Name)
	case request.PausedByPolicy() && request.Policy() != nil:
		wait = admission.Waitf(v1alpha1.ReasonPaused, "policy %s has paused this request", request.Policy().Name)
	case request.PausedByPolicy():
		// Deleting a policy with --cascade=orphan must not set off the roll that it had stopped.
		wait = admission.Waitf(v1alpha1.ReasonPaused, "a deleted policy left this request paused; to continue, remove the annotation %s", v1alpha1.PausedByPolicyAnnotation)
	case request.Spec.Paused:
		wait = admission.Waitf(v1alpha1.ReasonPaused, "spec.paused is set")
	case err != nil:
		wait = admission.Waitf(v1alpha1.ReasonInvalidSpec, "%v", err)
	case !state.Open:
		wait = admission.Waitf(v1alpha1.ReasonOutsideWindow, "no maintenance window is open; the next window opens at %s", state.Opens.UTC().Format(time.RFC3339))
	case AwaitsCure(request, latest):
		wait = admission.Waitf(v1alpha1.ReasonAwaitingCure, "policy %s starts no other node until it has seen the trigger clear on one", request.Policy().Name)
	case creatingRetries(request, latest):
		wait = admission.Waitf(v1alpha1.ReasonCreatingOperations, "creating new operations for the failed targets")
	}
	return wait, state
}

// creatingRetries reports whether some of a retry's operations do not exist yet. None starts until they all do, or their
// order would depend on which was created first. It does not wait for a rollback, which may take hours.
func creatingRetries(request *v1alpha1.NodeOperationRequest, latest []*v1alpha1.NodeOperation) bool {
	return request.Status.ObservedRetry < request.Spec.Retry && slices.ContainsFunc(latest, func(child *v1alpha1.NodeOperation) bool {
		return child.Status.Phase.Finished() && NeedsRetry(request, child)
	})
}

// Selected returns the names of the request's targets, of their replacements,
// and of whatever else its selector matches now.
func Selected(request *v1alpha1.NodeOperationRequest, latest []*v1alpha1.NodeOperation, nodes []*corev1.Node) map[string]bool {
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
	if selector, err := selectorOf(request); err == nil && !selector.Empty() {
		for _, node := range nodes {
			if selector.Matches(labels.Set(node.Labels)) {
				selected[node.Name] = true
			}
		}
	}
	return selected
}

// Selects reports whether the request's spec names or selects the node.
func Selects(request *v1alpha1.NodeOperationRequest, node *corev1.Node) bool {
	selector, err := selectorOf(request)
	return (err == nil && !selector.Empty() && selector.Matches(labels.Set(node.Labels))) || slices.Contains(request.Spec.Nodes, v1alpha1.ObjectName(node.Name))
}

// selectorOf returns the selector of the request's nodes. A policy's request names only the drifted nodes, and has the
// policy's selector in an annotation.
func selectorOf(request *v1alpha1.NodeOperationRequest) (labels.Selector, error) {
	if request.Spec.NodeSelector == nil {
		return labels.Parse(request.Annotations[v1alpha1.FleetAnnotation])
	}
	return request.Spec.NodeSelector.Compile()
}

// Limits resolves a running request's limits for admission.
func Limits(request *v1alpha1.NodeOperationRequest, latest []*v1alpha1.NodeOperation, nodes []*corev1.Node) *admission.Request {
	spec, total := &request.Spec, int(request.Status.Total)
	limits := &admission.Request{
		Concurrency:     max(Scale(spec.Concurrency, total), 1),
		OneGroupAtATime: spec.OneGroupAtATime,
		PerGroup:        map[string]int{},
	}
	if _, limited := PolicyMaxNodes(request); limited {
		limits.Concurrency = 1
	}
	if spec.GroupBy != "" {
		sizes := map[string]int{}
		for _, child := range latest {
			sizes[TargetOf(child).Group]++
		}
		for group, size := range sizes {
			limits.PerGroup[group] = Scale(spec.ConcurrencyPerGroup, size)
		}
	}
	if spec.OneGroupAtATime {
		limits.Group = currentGroup(latest)
	}
	if spec.MaxUnavailable != nil {
		limits.MaxUnavailable, limits.Selected = Scale(spec.MaxUnavailable, total), Selected(request, latest, nodes)
	}
	return limits
}

// currentGroup is the first unfinished group by name, unless a later one has been begun.
func currentGroup(latest []*v1alpha1.NodeOperation) string {
	begun, unfinished := map[string]bool{}, map[string]bool{}
	for _, child := range latest {
		group := TargetOf(child).Group
		begun[group] = begun[group] || child.Status.StartedAt != nil || RetryOf(child) > 0
		if !child.Status.Phase.Finished() {
			unfinished[group] = true
		}
	}
	groups := slices.Sorted(maps.Keys(unfinished))
	if len(groups) == 0 {
		return ""
	}
	return groups[max(slices.IndexFunc(groups, func(group string) bool { return begun[group] }), 0)]
}

// Blocked reports whether a request cannot continue without help, although it has not failed and nobody has asked it to wait.
func Blocked(status *v1alpha1.NodeOperationRequestStatus) bool {
	if WaitsAsPlanned(status.Reason) {
		return false
	}
	switch status.Reason {
	case v1alpha1.ReasonPredecessorMissing, v1alpha1.ReasonPredecessorFailed, v1alpha1.ReasonPredecessorCycle:
		return true
	case v1alpha1.ReasonHealthCheckUnknown:
		return status.Running == 0
	case v1alpha1.ReasonOutsideWindow, v1alpha1.ReasonPaused, v1alpha1.ReasonFrozen:
		return false
	case "", v1alpha1.ReasonOperationsRunning, v1alpha1.ReasonCreatingOperations, v1alpha1.ReasonStageLimit:
		// The moment between one operation's end and the next one's start.
		return false
	}
	return status.Phase == v1alpha1.PhaseRunning && status.Running == 0 && status.Queued > 0
}

// WaitsAsPlanned reports whether the reason is an expected wait that ends by itself: for a gate, the interval, a health
// check, a policy's first cure, or a node that is being prepared.
func WaitsAsPlanned(reason v1alpha1.Reason) bool {
	switch reason {
	case v1alpha1.ReasonInterval, v1alpha1.ReasonHealthCheckStabilizing, v1alpha1.ReasonHealthCheckFailing, v1alpha1.ReasonAwaitingCure,
		v1alpha1.ReasonPreparedAhead:
		return true
	}
	return gates.OpensByItself(reason)
}

// EstimateDrain estimates, for admission, how hard it is to evict the pods from a node.
func EstimateDrain(leaving []drain.Decision, budgets drain.Budgets) admission.DrainEstimate {
	estimate := admission.DrainEstimate{
		Last:   len(drain.PredictBlockers(leaving, budgets)) > 0 || slices.ContainsFunc(leaving, func(v drain.Decision) bool { return v.Controller }),
		Demand: map[string]int{},
	}
	for _, decision := range leaving {
		for _, budget := range budgets.Of(decision.Pod) {
			estimate.Demand[budget.Key()]++
		}
	}
	return estimate
}

// Allowances returns the disruptions that each budget allows.
func Allowances(budgets []policyv1.PodDisruptionBudget) map[string]int {
	allowances := make(map[string]int, len(budgets))
	for i := range budgets {
		budget := drain.Budget{PodDisruptionBudget: &budgets[i]}
		allowances[budget.Key()] = int(budget.Allowed())
	}
	return allowances
}
