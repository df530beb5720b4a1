package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/controllers/internal/base"
	"github.com/nodeops-dev/nodeops/internal/kube/apiserver"
	"github.com/nodeops-dev/nodeops/internal/kube/cached"
	"github.com/nodeops-dev/nodeops/internal/kube/index"
	"github.com/nodeops-dev/nodeops/internal/rollout/drift"
)

var errPolicyChanged = errors.New("the policy has changed since it was read")

// readInputs returns each policy's World, and when to ask the provider again. With no policy it reads nothing, stops the
// DaemonSet watches, and drops the provider's answers.
func (r *reconciler) readInputs(ctx context.Context, policies []*v1alpha1.NodeOperationPolicy) (worlds map[types.UID]drift.World, pollAt time.Time, err error) {
	var all []*corev1.Node
	if len(policies) == 0 {
		r.eventDelay.Store(0)
	} else {
		if all, err = cached.Nodes(ctx, r.Cache); err != nil {
			return nil, pollAt, err
		}
		r.eventDelay.Store(int64(max(minEventDelay, time.Duration(len(all))*eventDelayPerNode)))
	}
	selected := map[types.UID][]*corev1.Node{}
	var sets []v1alpha1.DaemonSetReference
	intervals := map[string]time.Duration{}
	for _, policy := range policies {
		selected[policy.UID] = selectNodes(policy, all)
		sets = append(sets, policy.Spec.Triggers.DaemonSets...)
		if trigger := policy.Spec.Triggers.OutdatedMachine; trigger != nil {
			interval := cmp.Or(trigger.Interval.Value(), defaultPollInterval)
			for _, node := range selected[policy.UID] {
				if id := node.Spec.ProviderID; drift.ShouldAskProvider(node) {
					intervals[id] = min(interval, cmp.Or(intervals[id], interval))
				}
			}
		}
	}
	pollAt = r.machines.poll(ctx, intervals)
	daemonSets, worlds := r.daemonSets.Follow(sets), map[types.UID]drift.World{}
	freeze, err := r.FreezeMessage(ctx)
	for uid, nodes := range selected {
		worlds[uid] = drift.World{Nodes: nodes, Machines: r.machines.answers, DaemonSets: daemonSets, Freeze: freeze}
	}
	return worlds, pollAt, err
}

// selectNodes returns the policy's nodes. An invalid selector matches none, and the decision reports it.
func selectNodes(policy *v1alpha1.NodeOperationPolicy, all []*corev1.Node) []*corev1.Node {
	selector, err := policy.Spec.NodeSelector.Compile()
	if err != nil {
		return nil
	}
	return lo.Filter(all, func(node *corev1.Node, _ int) bool { return selector.Matches(labels.Set(node.Labels)) })
}

// requests returns the policy's requests. It uses an uncached read if the cache lacks the latest one, which is then very
// new or deleted.
func (r *reconciler) requests(ctx context.Context, state *policyState, policy *v1alpha1.NodeOperationPolicy) ([]drift.Request, error) {
	requests, err := r.readRequests(ctx, r.Cache, state, policy)
	isLatest := func(request drift.Request) bool { return request.Name == policy.Status.Request }
	if err == nil && policy.Status.Request != "" && !slices.ContainsFunc(requests, isLatest) {
		return r.readRequests(ctx, r.Live, state, policy)
	}
	return requests, err
}

// readRequests reads the requests, and then their operations from the cache. A request ends only when this cache shows
// that its operations have ended, so they cannot be staler than it.
func (r *reconciler) readRequests(ctx context.Context, reader client.Reader, state *policyState, policy *v1alpha1.NodeOperationPolicy) (requests []drift.Request, err error) {
	var list v1alpha1.NodeOperationRequestList
	if err := reader.List(ctx, &list, client.MatchingLabels{v1alpha1.PolicyLabel: policy.Name}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("list the policy's requests: %w", err)
	}
	for i := range list.Items {
		request := drift.Request{NodeOperationRequest: &list.Items[i]}
		if !metav1.IsControlledBy(request, policy) {
			continue
		}
		if !slices.ContainsFunc(state.closed, func(closed *v1alpha1.NodeOperationRequest) bool { return closed.UID == request.UID }) {
			if request.Operations, err = cached.OperationsOf(ctx, r.Cache, request.UID); err != nil {
				return nil, err
			}
		}
		requests = append(requests, request)
	}
	return requests, nil
}

// runningOperation returns a function that names a started operation on a node. A failed lookup counts as none, which is
// safe because the admitter still keeps two operations apart.
func (r *reconciler) runningOperation(ctx context.Context) func(*corev1.Node) string {
	return func(node *corev1.Node) (first string) {
		for _, key := range slices.Compact([]string{node.Name, cmp.Or(node.Spec.ProviderID, node.Name)}) {
			operations, _ := base.Operations(ctx, r.Cache, index.OperationNode, key)
			for _, op := range operations {
				if op.Status.Phase.Started() {
					first = min(op.Name, cmp.Or(first, op.Name))
				}
			}
		}
		return first
	}
}

// confirm replaces the cached inputs of a decision with uncached ones.
func (r *reconciler) confirm(ctx context.Context, state *policyState, policy *v1alpha1.NodeOperationPolicy, world *drift.World, wanted *v1alpha1.NodeOperationRequest) (err error) {
	selector, err := policy.Spec.NodeSelector.Compile()
	if err != nil {
		return err
	}
	if world.Nodes, err = apiserver.StoredNodes(ctx, r.Live, client.MatchingLabelsSelector{Selector: selector}); err != nil {
		return err
	}
	// Asking about one machine is enough: a failed provider or a reverted template shows on any.
	for _, node := range world.Nodes {
		if id := node.Spec.ProviderID; policy.Spec.Triggers.OutdatedMachine != nil && world.Machines[id].Outdated && slices.Contains(wanted.Spec.Nodes, v1alpha1.ObjectName(node.Name)) {
			r.machines.confirm(ctx, id)
			break
		}
	}
	if world.Requests, err = r.readRequests(ctx, r.Live, state, policy); err != nil {
		return err
	}
	stored := &v1alpha1.NodeOperationPolicy{}
	if err := state.Record(stored, r.Live.Get(ctx, client.ObjectKeyFromObject(policy), stored)); err != nil {
		return fmt.Errorf("get the policy: %w", err)
	}
	if stored.ResourceVersion != policy.ResourceVersion {
		return errPolicyChanged
	}
	return nil
}
