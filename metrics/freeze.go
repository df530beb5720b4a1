package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
)

var (
	frozen      = gauge("nodeops_frozen", "1 while a freeze pauses every operation, else 0.")
	frozenSince = gauge("nodeops_target_frozen_since_timestamp_seconds",
		"Since when an operation has been paused, for each node or member that a freeze keeps out of service.", "target", "operation", "phase")
)

func collectFreeze(out chan<- prometheus.Metric, namespaces []corev1.Namespace, ops []*v1alpha1.NodeOperation, nodes []*corev1.Node) {
	if len(namespaces) == 0 {
		return
	}
	isFrozen := marks.Frozen(&namespaces[0])
	emit(out, frozen, boolValue(isFrozen))
	if !isFrozen {
		return
	}
	cordoned := map[types.UID]bool{}
	for _, node := range nodes {
		cordoned[node.UID] = node.Spec.Unschedulable
	}
	for _, op := range ops {
		status := &op.Status
		if status.PausedAt == nil || !status.Phase.Started() || status.Phase.Finished() {
			continue
		}
		for _, target := range outOfService(op, cordoned) {
			emit(out, frozenSince, float64(status.PausedAt.Unix()), target, op.Name, string(status.Phase))
		}
	}
}

// outOfService returns the names of the operation's nodes that are cordoned, or of its member while that does not serve.
func outOfService(op *v1alpha1.NodeOperation, cordoned map[types.UID]bool) (targets []string) {
	status := &op.Status
	if op.Spec.Member != nil && status.Committed && status.Phase != v1alpha1.PhaseSettling {
		targets = append(targets, op.Spec.TargetName())
	}
	if status.Target != nil && cordoned[status.Target.UID] {
		targets = append(targets, string(status.Target.Name))
	}
	if status.Replacement != nil && cordoned[status.Replacement.UID] {
		targets = append(targets, string(status.Replacement.Name))
	}
	return targets
}
