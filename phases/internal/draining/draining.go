package draining

import (
	"context"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/kube/cached"
	"github.com/nodeops-dev/nodeops/internal/node/drain"
	"github.com/nodeops-dev/nodeops/internal/node/eviction"
	"github.com/nodeops-dev/nodeops/internal/node/nodes"
	"github.com/nodeops-dev/nodeops/internal/rollout/gates"
	"github.com/nodeops-dev/nodeops/internal/text"
	"github.com/nodeops-dev/nodeops/phases/internal/operation"
	"github.com/nodeops-dev/nodeops/phases/internal/surging"
)

// Drain evicts the pods that have to leave, and is Done when they are gone. Under onTimeout: Force, it fires Force when overdue.
func (h *Handlers) Drain(ctx context.Context, op *operation.Operation, node *corev1.Node) (fsm.Outcome, error) {
	pods, err := h.classifyTargetPods(ctx, op, node)
	if err != nil {
		return fsm.Outcome{}, err
	}
	// Confirm an empty node with an uncached list, since a watch that has shown no pod may just be behind.
	// A watch that has shown a pod's deletion has also shown every pod that was bound before it.
	if op.Drain.Pods == 0 {
		fresh, err := h.Fresh(ctx, node.Name)
		if err != nil {
			return fsm.Outcome{}, err
		}
		if pods, err = h.classifyPods(ctx, op, node, fresh); err != nil || len(pods.leaving) > 0 {
			// The guards have not seen these pods. The watch now has them for the next pass.
			return fsm.Checkpoint(), err
		}
	}
	if len(pods.leaving) > 0 && fsm.Overdue(ctx) && op.ForcesOnTimeout() {
		op.Drain.Forced = true
		return fsm.Fire(Force, fsm.Report{}), nil
	}
	return h.evict(ctx, op, pods)
}

// EvictRemaining removes the pods that have to leave, and is Done when there are none.
func (h *Handlers) EvictRemaining(ctx context.Context, op *operation.Operation, node *corev1.Node) (fsm.Outcome, error) {
	pods, err := h.classifyTargetPods(ctx, op, node)
	if err != nil {
		return fsm.Outcome{}, err
	}
	return h.evict(ctx, op, pods)
}

// evict makes one pass over the pods of the lowest order, and is Done when there are none.
func (h *Handlers) evict(ctx context.Context, op *operation.Operation, pods *podsToDrain) (fsm.Outcome, error) {
	if len(pods.leaving) == 0 {
		return h.finishEvictions(ctx, op, pods)
	}
	if pods.unsaved {
		return fsm.Checkpoint(), nil
	}
	if op.Drain.Forced {
		return h.deleteInOrder(ctx, op, pods)
	}
	budgets, err := gates.ReadBudgets(ctx, h.Cache, pods.leaving)
	if err != nil {
		return fsm.Outcome{}, err
	}
	// A failure here only asks for another pass. The drain cannot end before every pod is reattached.
	if len(op.Drain.SurgingIn) > 0 && h.surging().ReattachStaying(ctx, op, pods.all, pods.leaving) != nil {
		pods.wakeBy(op, op.Now.Add(operation.Poll))
	}
	blockers := h.evictBatch(ctx, op, pods, budgets)
	if early := pods.evictableEarly(blockers); len(early.leaving) > 0 {
		blockers = slices.DeleteFunc(blockers, func(b v1alpha1.Blocker) bool { return slices.ContainsFunc(early.leaving, isAbout(b)) })
		blockers = append(blockers, h.evictBatch(ctx, op, early, budgets)...)
		pods.unsaved, pods.wakeAt = early.unsaved, early.wakeAt
	}
	if pods.unsaved {
		return fsm.Checkpoint(), nil
	}
	return pods.wait(op, blockers), nil
}

// evictBatch evicts the pods of the lowest order, and returns a blocker for every pod.
// It evicts none if status must be saved first.
func (h *Handlers) evictBatch(ctx context.Context, op *operation.Operation, pods *podsToDrain, budgets drain.Budgets) []v1alpha1.Blocker {
	evictable, blockers := h.partitionEvictable(ctx, op, pods, budgets)
	if pods.unsaved {
		return nil
	}
	candidates := make([]eviction.Candidate, len(evictable))
	for i, decision := range evictable {
		// A pod that skips its surge because it is unready must not be evicted if it has just become Ready.
		onlyIfUnchanged := decision.Surge && !drain.Ready(decision.Pod)
		candidates[i] = eviction.Candidate{Pod: decision.Pod, Budgets: budgets.Of(decision.Pod), OnlyIfUnchanged: onlyIfUnchanged}
	}
	answers := h.Evictor.Evict(ctx, op.Name, candidates, op.DrainSpec().GracePeriodSeconds)
	causes := h.explainRefusals(ctx, op, pods, candidates, answers)
	for i, answer := range answers {
		blocker := evictionBlocker(candidates[i], answer, causes[candidates[i].Pod.UID])
		for _, unsurged := range op.Drain.Unsurged {
			if unsurged.Pod == blocker.Namespace+"/"+blocker.Name && blocker.Reason != v1alpha1.ReasonPodTerminating {
				blocker.Message += "; it cannot surge: " + unsurged.Message
			}
		}
		blockers = append(blockers, blocker)
		pods.wakeBy(op, answer.RetryAt)
	}
	return blockers
}

// evictableEarly returns the critical pods that may go ahead of their order, because budgets block every pod before them.
func (pods *podsToDrain) evictableEarly(blockers []v1alpha1.Blocker) *podsToDrain {
	early, lowestOrder := *pods, pods.lowestOrder()
	early.leaving = slices.DeleteFunc(slices.Clone(pods.leaving), func(d drain.Decision) bool { return d.Order == lowestOrder || !d.MayGoBefore(lowestOrder) })
	blockedByBudget := func(d drain.Decision) bool {
		return slices.ContainsFunc(blockers, func(b v1alpha1.Blocker) bool {
			return isAbout(b)(d) && (b.Reason == v1alpha1.ReasonDisruptionBudget || b.Reason == v1alpha1.ReasonBudgetUnsatisfiable)
		})
	}
	if len(early.leaving) > 0 && slices.ContainsFunc(pods.leaving, func(d drain.Decision) bool { return d.Order < early.lowestOrder() && !blockedByBudget(d) }) {
		early.leaving = nil
	}
	return &early
}

func isAbout(b v1alpha1.Blocker) func(drain.Decision) bool {
	return func(d drain.Decision) bool { return d.Pod.Namespace == b.Namespace && d.Pod.Name == b.Name }
}

// partitionEvictable returns the pods to evict now, and a blocker for each of the others. It advances surges to find out.
func (h *Handlers) partitionEvictable(ctx context.Context, op *operation.Operation, pods *podsToDrain, budgets drain.Budgets) (evictable []drain.Decision, blockers []v1alpha1.Blocker) {
	lowestOrder := pods.lowestOrder()
	var surges *surging.Pass
	for _, decision := range pods.leaving {
		pod := decision.Pod
		switch {
		case pod.DeletionTimestamp != nil:
			blockers = append(blockers, pods.terminatingBlocker(op, pod))
		case decision.Action != drain.Evict:
			blockers = append(blockers, decision.Blocker())
		case decision.Order > lowestOrder:
			blockers = append(blockers, waitsForLowerOrder(pod))
		case decision.Controller && !h.fitsElsewhere(ctx, pod):
			blockers = append(blockers, pods.controllerBlocker(op, pod))
		case fsm.Overdue(ctx):
			// The phase is about to time out and roll back, so an eviction now would be for nothing.
			blockers = append(blockers, previousBlocker(op, pod))
		case !decision.Surge:
			evictable = append(evictable, decision)
		default:
			if surges == nil {
				surges = h.surging().NewPass(op, pods.batch())
			}
			blocker, wakeAt := surges.Advance(ctx, pod, budgets.Of(pod))
			pods.wakeBy(op, wakeAt)
			pods.unsaved = pods.unsaved || surges.Unsaved
			if blocker != nil {
				blockers = append(blockers, *blocker)
			} else {
				evictable = append(evictable, decision)
			}
		}
	}
	return evictable, blockers
}

// evictionBlocker describes a pod after an attempt to evict it. cause is why its budget is spent, if that is known.
func evictionBlocker(candidate eviction.Candidate, answer eviction.Answer, cause *v1alpha1.BlockerCause) v1alpha1.Blocker {
	pod := candidate.Pod
	switch answer.Result {
	case eviction.Accepted, eviction.Gone:
		return drain.Stopping(pod)
	case eviction.NamespaceTerminating:
		return drain.Blocker(pod, v1alpha1.ReasonPodTerminating, "the pod's namespace is being deleted, which will remove it")
	case eviction.BudgetRefused:
		return drain.BudgetBlockerWithCause(pod, candidate.Budgets, cause)
	case eviction.MultipleBudgets:
		if len(candidate.Budgets) > 1 {
			return drain.BudgetBlocker(pod, candidate.Budgets)
		}
		return drain.Blocker(pod, v1alpha1.ReasonMultipleBudgets, "more than one PodDisruptionBudget selects the pod, and Kubernetes cannot evict such a pod")
	case eviction.Throttled:
		return drain.Blocker(pod, v1alpha1.ReasonThrottled, "the API server is throttling evictions")
	case eviction.Denied:
		return drain.Blocker(pod, v1alpha1.ReasonEvictionDenied, "eviction denied: "+text.Line(answer.Detail, 300))
	case eviction.Conflict:
		return drain.Blocker(pod, v1alpha1.ReasonRetrying, "the pod or its budget changed during the eviction")
	default:
		return drain.Blocker(pod, v1alpha1.ReasonRetrying, "eviction failed: "+text.Line(answer.Detail, 300))
	}
}

// previousBlocker returns the blocker that status already has for the pod, so that a timeout still names the real cause.
func previousBlocker(op *operation.Operation, pod *corev1.Pod) v1alpha1.Blocker {
	for _, earlier := range op.Blockers {
		if earlier.Namespace == pod.Namespace && earlier.Name == pod.Name {
			return earlier
		}
	}
	return drain.Blocker(pod, v1alpha1.ReasonTimedOut, "not evicted by the deadline")
}

func waitsForLowerOrder(pod *corev1.Pod) v1alpha1.Blocker {
	return drain.Blocker(pod, v1alpha1.ReasonEvictionOrder, "the pod is evicted only after pods of a lower order have gone")
}

// terminatingBlocker describes a pod whose deletion has begun.
func (pods *podsToDrain) terminatingBlocker(op *operation.Operation, pod *corev1.Pod) v1alpha1.Blocker {
	if len(pod.Finalizers) > 0 {
		pods.wakeBy(op, pod.DeletionTimestamp.Time)
	}
	return drain.Terminating(pod, pods.node, op.Now)
}

// fitsElsewhere reports whether another node could run the controller's pod. It says no if it cannot tell:
// a controller that evicts itself and cannot start again would leave the operation unfinished.
func (h *Handlers) fitsElsewhere(ctx context.Context, pod *corev1.Pod) bool {
	all, _ := cached.Nodes(ctx, h.Cache)
	return slices.ContainsFunc(all, func(node *corev1.Node) bool { return node.Name != pod.Spec.NodeName && nodes.Accepts(node, pod) })
}

func (pods *podsToDrain) controllerBlocker(op *operation.Operation, pod *corev1.Pod) v1alpha1.Blocker {
	// Poll, because changes to other nodes do not wake this operation.
	pods.wakeBy(op, op.Now.Add(operation.Poll))
	return drain.Blocker(pod, v1alpha1.ReasonControllerPod, "this is the nodeops controller's own pod, and no other node could run it")
}

// batch returns the pods that have the lowest order.
func (pods *podsToDrain) batch() []*corev1.Pod {
	lowestOrder := pods.lowestOrder()
	return lo.FilterMap(pods.leaving, func(d drain.Decision, _ int) (*corev1.Pod, bool) { return d.Pod, d.Order == lowestOrder })
}
