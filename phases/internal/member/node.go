package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/database/members"
	"github.com/nodeops-dev/nodeops/internal/node/drain"
	"github.com/nodeops-dev/nodeops/internal/node/nodes"
	"github.com/nodeops-dev/nodeops/phases/internal/operation"
)

// HasMembers reports whether a drain of the node would move a member. It says yes when it cannot tell, and leaves the error to the handler.
func (h *Handlers) HasMembers(ctx context.Context, op *operation.Operation) bool {
	found, err := h.watchedMembers(ctx, op)
	return err != nil || len(found) > 0
}

// HandOverNode notes the members on the node in status.moved, and waits until their databases can do without them.
func (h *Handlers) HandOverNode(ctx context.Context, op *operation.Operation, node *corev1.Node) (fsm.Outcome, error) {
	found, err := h.watchedMembers(ctx, op)
	if err != nil {
		return fsm.Outcome{}, fmt.Errorf("find the database members on %s: %w", node.Name, err)
	}
	// A member that an earlier attempt displaced stays on the list, though it may be on no node now.
	earlier := op.Moved
	if op.Moved = found; op.Upgrade != nil && op.Upgrade.EarlierFailure != nil {
		for _, member := range earlier {
			operation.AddOnce(&op.Moved, member)
		}
	}
	return h.handOverAll(ctx, op, node, found)
}

// CheckMembersOnNode is Done if every database can do without its members on the node. It asks
// the servers on every pass: one may have failed over or lost a peer since HandingOver, and a
// member may have arrived that HandingOver did not see.
func (h *Handlers) CheckMembersOnNode(ctx context.Context, op *operation.Operation, node *corev1.Node) (fsm.Outcome, error) {
	onNode, err := h.membersAmong(ctx, op, func() ([]*corev1.Pod, error) {
		pods, err := h.PodsOnTarget(ctx, op)
		return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }), err
	})
	if err != nil {
		return fsm.Outcome{}, fmt.Errorf("find the database members on %s: %w", node.Name, err)
	}
	outcome, err := h.handOverAll(ctx, op, node, onNode)
	late := slices.DeleteFunc(onNode, func(m v1alpha1.MovedMember) bool { return slices.Contains(op.Moved, m) })
	if err != nil || !outcome.Fires(fsm.Done) || len(late) == 0 {
		return outcome, err
	}
	op.Moved = append(op.Moved, late...)
	return fsm.Checkpoint(), nil
}

// AwaitMoved returns the members that were on the node to service.
func (h *Handlers) AwaitMoved(ctx context.Context, op *operation.Operation) (fsm.Outcome, error) {
	return h.eachDatabase(ctx, op, op.Moved, func(s *Subject, moved []*members.Member) (fsm.Outcome, error) {
		// A member may fit only on the drained node, and then it waits for a Join.
		// Its database stays unhealthy until then, which blocks the next node.
		if op.Spec.Type == v1alpha1.Drain {
			moved = slices.DeleteFunc(moved, (*members.Member).Unschedulable)
		}
		return s.returnAll(ctx, moved)
	})
}

func (h *Handlers) watchedMembers(ctx context.Context, op *operation.Operation) ([]v1alpha1.MovedMember, error) {
	return h.membersAmong(ctx, op, func() ([]*corev1.Pod, error) { return h.Watched(ctx, op.Name, string(op.Target.Name)) })
}

// membersAmong returns the members that the operation would stop. It lists the pods only if there is a database.
func (h *Handlers) membersAmong(ctx context.Context, op *operation.Operation, list func() ([]*corev1.Pod, error)) (found []v1alpha1.MovedMember, err error) {
	var clusters v1alpha1.DatabaseClusterList
	if err := h.Cache.List(ctx, &clusters, client.UnsafeDisableDeepCopy); err != nil || len(clusters.Items) == 0 {
		return nil, err
	}
	pods, err := list()
	if err != nil {
		return nil, err
	}
	policy, err := h.DrainPolicy(op)
	if err != nil {
		return nil, err
	}
	// A member under a Skip rule survives a Drain, but stops with a node that is upgraded or removed.
	if op.Spec.Type == v1alpha1.Drain {
		leaving := policy.Leaving(pods, op.Now)
		pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
			return !slices.ContainsFunc(leaving, func(v drain.Decision) bool { return v.Pod == pod })
		})
	}
	for _, pod := range pods {
		if dbc := members.ClusterOf(clusters.Items, pod.Namespace, pod.Name); dbc != nil && !op.Spec.OverridesDatabase(dbc.Namespace, dbc.Name) {
			member := v1alpha1.MemberReference{Namespace: v1alpha1.NamespaceName(pod.Namespace), Name: pod.Name}
			found = append(found, v1alpha1.MovedMember{MemberReference: member, Database: v1alpha1.ObjectName(dbc.Name)})
		}
	}
	return found, nil
}

// handOverAll is Done once every database can do without its members on the node.
func (h *Handlers) handOverAll(ctx context.Context, op *operation.Operation, node *corev1.Node, onNode []v1alpha1.MovedMember) (fsm.Outcome, error) {
	return h.eachDatabase(ctx, op, onNode, func(s *Subject, moved []*members.Member) (fsm.Outcome, error) {
		// Even a node that is down may have the only copy of an old primary's writes on its disk.
		for _, m := range moved {
			if problem := members.UnverifiedHold(s.cluster.DatabaseCluster, m.Name); problem != nil {
				return fsm.Outcome{}, problem
			}
		}
		outcome, err := s.handOverFrom(ctx, moved...)
		switch {
		case !nodes.Ready(node) && !slices.ContainsFunc(moved, func(m *members.Member) bool { return !unreachable(m) }):
			// These members died with their node, and only its repair can make the database healthy again.
			return operation.Done()
		case len(moved) > 1 && len(moved) == len(s.cluster.Members):
			return s.wait(v1alpha1.ReasonNoPrimary, "every member runs on node %s; Cycle one of them to move it", node.Name)
		case err != nil || !outcome.Fires(fsm.Done):
			return outcome, err
		}
		var names []string
		var leaving *database.Problem
		for _, m := range moved {
			// An eviction would break off the streaming of a member that is being decommissioned.
			if names = append(names, m.Name); m.State.Problem != nil && m.State.Problem.Reason == v1alpha1.ReasonMemberLeaving {
				leaving = cmp.Or(leaving, m.Problem())
			}
		}
		return doneUnlessProblem(cmp.Or(members.HeldPeer(s.cluster.DatabaseCluster, names...), leaving))
	})
}

// eachDatabase locks and loads each database of the members in turn, until a visit is not Done.
// It skips a database that was deleted, or that overrideDatabases names. The Subject of a visit has no member.
func (h *Handlers) eachDatabase(ctx context.Context, op *operation.Operation, all []v1alpha1.MovedMember, visit func(*Subject, []*members.Member) (fsm.Outcome, error)) (fsm.Outcome, error) {
	var keys []client.ObjectKey
	names := map[client.ObjectKey][]string{}
	// The override may have been set while the operation waited for that database's lock.
	if key, wants := members.ParseLockName(op.WantedLock); wants && op.Spec.OverridesDatabase(key.Namespace, key.Name) {
		op.WantedLock = ""
	}
	for _, moved := range all {
		if op.Spec.OverridesDatabase(string(moved.Namespace), string(moved.Database)) {
			continue
		}
		key := client.ObjectKey{Namespace: string(moved.Namespace), Name: string(moved.Database)}
		if names[key] = append(names[key], moved.Name); len(names[key]) == 1 {
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		outcome, err := h.withLock(ctx, op, key, func() (fsm.Outcome, error) {
			c, err := h.load(ctx, key)
			if err != nil {
				return fsm.Outcome{}, err
			}
			defer c.Close()
			return visit(&Subject{op: op, cluster: c}, slices.DeleteFunc(slices.Clone(c.Members), func(m *members.Member) bool { return !slices.Contains(names[key], m.Name) }))
		})
		if !errors.Is(err, errNoDatabase) && (err != nil || !outcome.Fires(fsm.Done)) {
			return outcome, err
		}
	}
	return operation.Done()
}
