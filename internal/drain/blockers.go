package drain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/text"
)

// gravity ranks the reasons: what needs a person comes before what time will mend.
var gravity = []v1alpha1.Reason{
	v1alpha1.ReasonNodeUnreachable,
	v1alpha1.ReasonEvictionDenied,
	v1alpha1.ReasonMultipleBudgets,
	v1alpha1.ReasonBudgetUnsatisfiable,
	v1alpha1.ReasonUnmanagedPod,
	v1alpha1.ReasonControllerPod,
	v1alpha1.ReasonFinalizer,
	v1alpha1.ReasonDoNotDisrupt,
	v1alpha1.ReasonWaitRule,
	v1alpha1.ReasonThrottled,
	v1alpha1.ReasonRetrying,
	v1alpha1.ReasonDisruptionBudget,
	v1alpha1.ReasonSurging,
	v1alpha1.ReasonPodTerminating,
	v1alpha1.ReasonTimedOut,
	v1alpha1.ReasonEvictionOrder,
}

// Blocker describes a pod that is still there.
func Blocker(pod *corev1.Pod, reason v1alpha1.Reason, message string, by ...string) v1alpha1.Blocker {
	return v1alpha1.Blocker{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, Reason: reason, Message: message, By: by}
}

// Blocker explains a verdict of Wait or Block.
func (v Verdict) Blocker() v1alpha1.Blocker {
	switch v.Reason {
	case v1alpha1.ReasonDoNotDisrupt:
		return Blocker(v.Pod, v.Reason, "annotated do-not-disrupt")
	case v1alpha1.ReasonUnmanagedPod:
		return Blocker(v.Pod, v.Reason, "no controller would replace it")
	default:
		return Blocker(v.Pod, v.Reason, "a rule says to wait for it")
	}
}

// BudgetBlocker explains why budgets keep a pod.
func BudgetBlocker(pod *corev1.Pod, budgets []Budget) v1alpha1.Blocker {
	var keys []string
	for _, budget := range budgets {
		keys = append(keys, budget.Key())
	}
	switch len(budgets) {
	case 0:
		return Blocker(pod, v1alpha1.ReasonDisruptionBudget, "a budget refused the eviction")
	case 1:
	default:
		message := fmt.Sprintf("budgets %s overlap, and Kubernetes evicts no pod that has more than one", text.Some(keys, 3))
		return Blocker(pod, v1alpha1.ReasonMultipleBudgets, message, keys...)
	}
	budget, reason := budgets[0], v1alpha1.ReasonDisruptionBudget
	message := fmt.Sprintf("budget %s allows 0 disruptions", budget.Key())
	switch {
	case budget.Fault() != "":
		reason = v1alpha1.ReasonBudgetUnsatisfiable
		message = fmt.Sprintf("budget %s cannot be computed: %s", budget.Key(), text.Line(budget.Fault(), 200))
	case !budget.Current():
		message = fmt.Sprintf("budget %s has changed, and its status has yet to follow", budget.Key())
	case budget.Unsatisfiable() && !outgrown(pod, budget):
		reason = v1alpha1.ReasonBudgetUnsatisfiable
		message = fmt.Sprintf("budget %s can never be met: it needs %d healthy out of %s",
			budget.Key(), budget.Status.DesiredHealthy, text.Count(budget.Status.ExpectedPods, "pod", "pods"))
	}
	if !Ready(pod) {
		message += ", and the pod itself is unready"
	}
	return Blocker(pod, reason, message, keys...)
}

// Foresee returns what would hold up the pods for as long as nobody steps in.
func Foresee(leaving []Verdict, budgets Budgets) []v1alpha1.Blocker {
	var blockers []v1alpha1.Blocker
	for _, verdict := range leaving {
		pod, selecting := verdict.Pod, budgets.Of(verdict.Pod)
		switch {
		case pod.DeletionTimestamp != nil:
		case verdict.Action != Evict:
			blockers = append(blockers, verdict.Blocker())
		case pod.Status.Phase == corev1.PodPending:
		case len(selecting) == 1 && verdict.surgesPast(selecting[0]):
		case len(selecting) > 1, len(selecting) == 1 && selecting[0].Unsatisfiable() && !freeToGo(pod, selecting[0]):
			blockers = append(blockers, BudgetBlocker(pod, selecting))
		}
	}
	Sort(blockers)
	return blockers
}

func freeToGo(pod *corev1.Pod, budget Budget) bool {
	policy := budget.Spec.UnhealthyPodEvictionPolicy
	return !Ready(pod) && policy != nil && *policy == "AlwaysAllow"
}

// Sort puts the gravest first, in an order that does not change from pass to pass.
func Sort(blockers []v1alpha1.Blocker) {
	slices.SortFunc(blockers, func(a, b v1alpha1.Blocker) int {
		return cmp.Or(
			cmp.Compare(slices.Index(gravity, a.Reason), slices.Index(gravity, b.Reason)),
			strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
}

// Summarize words sorted blockers for status: how many there are, and the gravest.
func Summarize(blockers []v1alpha1.Blocker) string {
	var alike []string
	for _, blocker := range blockers {
		if blocker.Message == blockers[0].Message {
			alike = append(alike, blocker.Namespace+"/"+blocker.Name)
		}
	}
	return fmt.Sprintf("%s: %s (%s)", text.Count(len(blockers), "pod remains", "pods remain"), blockers[0].Message, text.Some(alike, 3))
}
