package preflight

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/node/drain"
	"github.com/nodeops-dev/nodeops/internal/node/nodes"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
	"github.com/nodeops-dev/nodeops/internal/rollout/window"
	"github.com/nodeops-dev/nodeops/internal/text"
)

// MaxRequestBytes limits the size of a request's template, as JSON, times its targets.
// Each operation has a copy of the template, in etcd and in the controller's cache.
const MaxRequestBytes = 32 << 20

// Request is a request to check, with its targets. It need not exist.
type Request struct {
	Object  *v1alpha1.NodeOperationRequest
	Targets []fleet.Target
	// Missing are the names in spec.nodes that no node has.
	Missing []string
	// Nodes are all of the cluster's.
	Nodes []*corev1.Node
}

// RequestSpec finds the mistakes in a request's spec that its schema cannot. It makes no API call.
func RequestSpec(spec *v1alpha1.NodeOperationRequestSpec) Findings {
	if _, err := spec.NodeSelector.Compile(); err != nil {
		return oneFinding(Refusal, v1alpha1.ReasonInvalidSpec, "nodeSelector: %v", err)
	}
	if _, err := drain.Compile(spec.Template.Drain, client.ObjectKey{}); err != nil {
		return oneFinding(Refusal, v1alpha1.ReasonInvalidSpec, "template.%v", err)
	}
	if _, err := window.Parse(spec.Windows); err != nil {
		return oneFinding(Refusal, v1alpha1.ReasonInvalidSpec, "%v", err)
	}
	return nil
}

// Targets checks a request's targets as a set. It makes no API call.
func Targets(r Request) Findings {
	size := checkSize(&r.Object.Spec.Template, len(r.Targets))
	if r.Object.Spec.Database != nil {
		return size
	}
	return slices.Concat(r.checkCount(), size, r.checkGroupBy(), r.checkNodeRemains())
}

func (r Request) checkCount() Findings {
	spec, targets := &r.Object.Spec, len(r.Targets)
	switch limit := fleet.Scale(spec.MaxUnavailable, targets+len(r.Missing)); {
	case len(r.Missing) > 0 && !spec.SkipMissing:
		return oneFinding(Refusal, v1alpha1.ReasonTargetNotFound, "there is no node named %s; to skip missing nodes, set skipMissing", text.JoinFirst(r.Missing, 5))
	case targets+len(r.Missing) == 0:
		return oneFinding(Refusal, v1alpha1.ReasonNoTargets, "nodeSelector matches no node")
	case targets > v1alpha1.MaxTargets:
		return oneFinding(Refusal, v1alpha1.ReasonTooManyTargets, "nodeSelector matches %d nodes, and a request takes at most %d; split them between several requests", targets, v1alpha1.MaxTargets)
	case spec.Template.Type == v1alpha1.Drain && limit > 0 && targets > limit:
		return oneFinding(Refusal, v1alpha1.ReasonInvalidSpec, "a drained node stays unavailable, so a Drain of %d nodes could never end under maxUnavailable %d; raise maxUnavailable, or drain fewer nodes", targets, limit)
	}
	return nil
}

func checkSize(template *v1alpha1.OperationTemplate, targets int) Findings {
	// The template was decoded from JSON, so it can be encoded.
	encoded, _ := json.Marshal(template)
	if len(encoded)*targets <= MaxRequestBytes {
		return nil
	}
	return oneFinding(Refusal, v1alpha1.ReasonRequestTooLarge,
		"the template has %d bytes and there are %d targets, but its size times the targets is limited to %d MiB; shorten it, or take at most %d targets in one request",
		len(encoded), targets, MaxRequestBytes>>20, MaxRequestBytes/len(encoded))
}

// checkGroupBy finds a label that no target has. They would all form one group, so a limit on groups would protect nothing.
func (r Request) checkGroupBy() Findings {
	spec := &r.Object.Spec
	registered := slices.ContainsFunc(r.Targets, func(target fleet.Target) bool { return target.UID != "" })
	if spec.GroupBy == "" || !registered || slices.ContainsFunc(r.Targets, func(target fleet.Target) bool { return target.Group != "" }) {
		return nil
	}
	// A policy's request names only the nodes that have drifted, which may be the few without the label.
	_, ofPolicy := r.Object.Labels[v1alpha1.PolicyLabel]
	inUse := ofPolicy && slices.ContainsFunc(r.Nodes, func(node *corev1.Node) bool { return node.Labels[string(spec.GroupBy)] != "" })
	severity := Refusal
	if inUse || (!spec.OneGroupAtATime && spec.ConcurrencyPerGroup == nil) {
		severity = Note
	}
	return oneFinding(severity, v1alpha1.ReasonInvalidSpec, "groupBy: no target has the label %s, so they would all be in one group", spec.GroupBy)
}

// checkNodeRemains refuses to leave the cluster no schedulable node.
func (r Request) checkNodeRemains() Findings {
	kind := r.Object.Spec.Template.Type
	if len(r.Targets) == 0 || (kind != v1alpha1.Drain && kind != v1alpha1.Decommission) {
		return nil
	}
	removing := map[string]bool{}
	for _, target := range r.Targets {
		removing[string(target.Node)] = true
	}
	for _, node := range r.Nodes {
		reserved := slices.ContainsFunc(nodes.ControlPlaneLabels, func(role string) bool { return nodes.HasTaint(node, role) })
		if !removing[node.Name] && nodes.Serving(node) && !reserved {
			return nil
		}
	}
	return oneFinding(Refusal, v1alpha1.ReasonNoSchedulableNode, "a %s of these %d nodes would leave the cluster no schedulable node", kind, len(r.Targets))
}
