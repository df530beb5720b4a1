package fleet

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/nodes"
	"github.com/nodeops-dev/nodeops/internal/text"
)

// Slots returns the targets of a Join by count.
func Slots(count int32) (targets []Target) {
	for slot := range int(count) {
		targets = append(targets, Target{Slot: strconv.Itoa(slot + 1)})
	}
	return targets
}

// Targets returns a request's nodes, and the names in it that are missing. It
// takes the nodes that the selector matches, or all if there is none.
func Targets(spec *v1alpha1.NodeOperationRequestSpec, selected []metav1.PartialObjectMetadata) (targets []Target, missing []string) {
	unseen := map[v1alpha1.ObjectName]bool{}
	for _, name := range spec.Nodes {
		unseen[name] = true
	}
	for _, node := range selected {
		if name := v1alpha1.ObjectName(node.Name); spec.NodeSelector != nil || unseen[name] {
			targets = append(targets, Target{Node: name, UID: node.UID, Group: node.Labels[string(spec.GroupBy)]})
			delete(unseen, name)
		}
	}
	for _, name := range spec.Nodes {
		switch {
		case !unseen[name]:
		case spec.Template.Type == v1alpha1.Join && !spec.SkipMissing:
			// A Join awaits a node that has yet to register.
			targets = append(targets, Target{Node: name})
		default:
			missing = append(missing, string(name))
		}
	}
	return targets, missing
}

// Refuse returns a zero report unless the request cannot work on these targets.
func Refuse(spec *v1alpha1.NodeOperationRequestSpec, targets []Target, missing []string) fsm.Report {
	switch limit := Scale(spec.MaxUnavailable, len(targets)+len(missing)); {
	case len(missing) > 0 && !spec.SkipMissing:
		return report(v1alpha1.ReasonTargetNotFound, "there is no node named %s; skipMissing goes on without", text.Some(missing, 5))
	case len(targets)+len(missing) == 0:
		return report(v1alpha1.ReasonNoTargets, "nodeSelector matches no node")
	case len(targets) > v1alpha1.MaxTargets:
		return report(v1alpha1.ReasonTooManyTargets, "nodeSelector matches %d nodes, and a request takes at most %d", len(targets), v1alpha1.MaxTargets)
	case spec.Template.Type == v1alpha1.Drain && limit > 0 && len(targets) > limit:
		return report(v1alpha1.ReasonInvalidSpec, "a drained node stays unavailable, so a Drain of %d nodes could never end under maxUnavailable %d", len(targets), limit)
	}
	return fsm.Report{}
}

// RefuseToEmpty returns a zero report unless the request would leave the cluster no schedulable node.
func RefuseToEmpty(kind v1alpha1.OperationType, targets []Target, all []corev1.Node) fsm.Report {
	if len(targets) == 0 || (kind != v1alpha1.Drain && kind != v1alpha1.Decommission) {
		return fsm.Report{}
	}
	going := map[string]bool{}
	for _, target := range targets {
		going[string(target.Node)] = true
	}
	for i := range all {
		node := &all[i]
		reserved := slices.ContainsFunc(nodes.ControlPlaneLabels, func(role string) bool { return nodes.HasTaint(node, role) })
		if !going[node.Name] && nodes.Serving(node) && !reserved {
			return fsm.Report{}
		}
	}
	return report(v1alpha1.ReasonNoSchedulableNode, "a %s of these %d nodes would leave the cluster no schedulable node", kind, len(targets))
}

func report(reason v1alpha1.Reason, format string, args ...any) fsm.Report {
	return fsm.Report{Reason: string(reason), Message: fmt.Sprintf(format, args...)}
}
