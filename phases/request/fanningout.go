package request

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/fleet"
	"github.com/nodeops-dev/nodeops/internal/nodes"
	"github.com/nodeops-dev/nodeops/internal/text"
)

const (
	// batch bounds one pass's writes, so that progress shows and a cancel is heard.
	batch = 500
	// cacheLag is how soon to look for what has just been created.
	cacheLag = 50 * time.Millisecond
)

// fanOut ends only once the cache has every child. From then on, one that is missing has been deleted.
func (h *handlers) fanOut(ctx context.Context, r *Request) (fsm.Outcome, error) {
	targets, missing, err := h.targets(ctx, &r.Object.Spec)
	if err != nil {
		return fsm.Outcome{}, err
	}
	if refusal, err := h.refuse(ctx, &r.Object.Spec, targets, missing); refusal.Reason != "" || err != nil {
		return fsm.Fire(fsm.Failed, refusal), err
	}
	made := map[string]bool{}
	for _, child := range r.Children {
		made[fleet.TargetOf(child).Key()] = true
	}
	lacking := slices.DeleteFunc(targets, func(target fleet.Target) bool { return made[target.Key()] })
	missing = slices.DeleteFunc(missing, func(name string) bool { return made[name] })
	total := len(made) + len(lacking) + len(missing)

	if len(lacking) > 0 {
		creating := report(v1alpha1.ReasonCreatingOperations, "creating %s", text.Count(total-len(missing), "operation", "operations"))
		creating.Progress = fmt.Sprintf("0/%d", total)
		return fsm.Wait(creating).Until(r.Now.Add(cacheLag)), h.create(ctx, r, lacking, 0)
	}
	r.Total, r.ObservedRetry = int32(total), r.Object.Spec.Retry
	if steered, err := h.steer(ctx, r); !steered || err != nil {
		return fsm.Wait(report(v1alpha1.ReasonCreatingOperations, "tainting the nodes that wait")).Until(r.Now.Add(cacheLag)), err
	}
	progress, err := h.summarize(ctx, r)
	return fsm.Fire(fsm.Done, fsm.Report{Progress: progress}), err
}

func (h *handlers) create(ctx context.Context, r *Request, targets []fleet.Target, retry int32) error {
	return each(ctx, h.Parallelism, targets[:min(len(targets), batch)], func(ctx context.Context, target fleet.Target) error {
		child := fleet.NewChild(r.Object, target, retry)
		if err := h.Live.Create(ctx, child); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("create operation %s: %w", child.Name, err)
		}
		return nil
	})
}

// targets reads through no cache, or a node that was labelled a moment ago would be left out for good.
func (h *handlers) targets(ctx context.Context, spec *v1alpha1.NodeOperationRequestSpec) (targets []fleet.Target, missing []string, err error) {
	if spec.Count > 0 {
		for slot := range int(spec.Count) {
			targets = append(targets, fleet.Target{Slot: strconv.Itoa(slot + 1)})
		}
		return targets, nil, nil
	}
	selector, err := spec.NodeSelector.Compile()
	if err != nil {
		return nil, nil, err
	}
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NodeList"))
	if err := h.Live.List(ctx, &list, client.MatchingLabelsSelector{Selector: selector}); err != nil {
		return nil, nil, fmt.Errorf("list nodes: %w", err)
	}
	unseen := map[v1alpha1.ObjectName]bool{}
	for _, name := range spec.Nodes {
		unseen[name] = true
	}
	for _, node := range list.Items {
		if name := v1alpha1.ObjectName(node.Name); spec.NodeSelector != nil || unseen[name] {
			targets = append(targets, fleet.Target{Node: name, UID: node.UID, Group: node.Labels[string(spec.GroupBy)]})
			delete(unseen, name)
		}
	}
	for _, name := range spec.Nodes {
		switch {
		case !unseen[name]:
		case spec.Template.Type == v1alpha1.Join && !spec.SkipMissing:
			// A Join awaits a node that has yet to register.
			targets = append(targets, fleet.Target{Node: name})
		default:
			missing = append(missing, string(name))
		}
	}
	return targets, missing, nil
}

// refuse returns a zero report if the request can work.
func (h *handlers) refuse(ctx context.Context, spec *v1alpha1.NodeOperationRequestSpec, targets []fleet.Target, missing []string) (fsm.Report, error) {
	kind, limit := spec.Template.Type, fleet.Scale(spec.MaxUnavailable, len(targets)+len(missing))
	switch {
	case len(missing) > 0 && !spec.SkipMissing:
		return report(v1alpha1.ReasonTargetNotFound, "there is no node named %s; skipMissing goes on without", text.Some(missing, 5)), nil
	case len(targets)+len(missing) == 0:
		return report(v1alpha1.ReasonNoTargets, "nodeSelector matches no node"), nil
	case len(targets) > v1alpha1.MaxTargets:
		return report(v1alpha1.ReasonTooManyTargets, "nodeSelector matches %d nodes, and a request takes at most %d", len(targets), v1alpha1.MaxTargets), nil
	case kind == v1alpha1.Drain && limit > 0 && len(targets) > limit:
		return report(v1alpha1.ReasonInvalidSpec, "a drained node stays unavailable, so a Drain of %d nodes could never end under maxUnavailable %d", len(targets), limit), nil
	case len(targets) == 0 || (kind != v1alpha1.Drain && kind != v1alpha1.Decommission):
		return fsm.Report{}, nil
	}
	// The cache may not have heard of a new pool yet, so only the server's no counts.
	for _, reader := range []client.Reader{h.Cache, h.Live} {
		if remains, err := schedulableRemains(ctx, reader, targets); remains || err != nil {
			return fsm.Report{}, err
		}
	}
	return report(v1alpha1.ReasonNoSchedulableNode, "a %s of these %d nodes would leave the cluster no schedulable node", kind, len(targets)), nil
}

func schedulableRemains(ctx context.Context, reader client.Reader, targets []fleet.Target) (bool, error) {
	var all corev1.NodeList
	if err := reader.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return false, fmt.Errorf("list nodes: %w", err)
	}
	going := map[string]bool{}
	for _, target := range targets {
		going[string(target.Node)] = true
	}
	return slices.ContainsFunc(all.Items, func(node corev1.Node) bool {
		reserved := slices.ContainsFunc(nodes.ControlPlaneLabels, func(role string) bool { return nodes.HasTaint(&node, role) })
		return !going[node.Name] && nodes.Serving(&node) && !reserved
	}), nil
}
