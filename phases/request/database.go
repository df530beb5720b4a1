package request

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/fleet"
	"github.com/nodeops-dev/nodeops/internal/members"
	"github.com/nodeops-dev/nodeops/internal/text"
)

func keyOf(target *v1alpha1.DatabaseTarget) client.ObjectKey {
	return client.ObjectKey{Namespace: string(target.Namespace), Name: string(target.Name)}
}

// planMembers returns the targets of a request on a database, or else a refusal.
func (h *handlers) planMembers(ctx context.Context, spec *v1alpha1.NodeOperationRequestSpec) (targets []fleet.Target, refusal fsm.Report, err error) {
	key, dbc := keyOf(spec.Database), &v1alpha1.DatabaseCluster{}
	if err := h.Live.Get(ctx, key, dbc); apierrors.IsNotFound(err) {
		return nil, report(v1alpha1.ReasonTargetNotFound, "there is no DatabaseCluster %s", key), nil
	} else if err != nil {
		return nil, refusal, fmt.Errorf("get DatabaseCluster %s: %w", key, err)
	}
	rack := spec.Database.Rack
	if rack != "" && !slices.Contains(dbc.Spec.StatefulSets, rack) {
		return nil, report(v1alpha1.ReasonTargetNotFound, "DatabaseCluster %s has no rack %s", key, rack), nil
	}
	var size int
	for _, name := range dbc.Spec.StatefulSets {
		set := &appsv1.StatefulSet{}
		if err := h.Live.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: name}, set); apierrors.IsNotFound(err) {
			return nil, report(v1alpha1.ReasonRackMissing, "StatefulSet %s of DatabaseCluster %s does not exist", name, key), nil
		} else if err != nil {
			return nil, refusal, fmt.Errorf("get StatefulSet %s: %w", name, err)
		}
		if size += int(*set.Spec.Replicas); rack != "" && rack != name {
			continue
		}
		from, to := chosen(spec, *set.Spec.Replicas)
		if from > to {
			return nil, report(v1alpha1.ReasonInvalidSpec, "a %s cannot take rack %s from %d members to %d", spec.Template.Type, name, *set.Spec.Replicas, *spec.Database.Replicas), nil
		}
		for i := from; i < min(to, v1alpha1.MaxRackMembers); i++ {
			member := v1alpha1.MemberReference{Namespace: spec.Database.Namespace, Name: members.Name(name, members.FirstOrdinal(set)+i)}
			targets = append(targets, fleet.Target{Member: member, UID: set.UID, Group: name})
		}
	}
	return targets, refuseMembers(spec.Template.Type, len(targets), size, dbc), nil
}

// chosen returns the range of a rack's members that the request is for.
func chosen(spec *v1alpha1.NodeOperationRequestSpec, replicas int32) (from, to int32) {
	switch template := spec.Template; {
	case template.Type == v1alpha1.Join:
		return replicas, *spec.Database.Replicas
	case template.Type == v1alpha1.Decommission:
		return *spec.Database.Replicas, replicas
	case template.Upgrade != nil && template.Upgrade.Layout != 0:
		return 0, 1
	}
	return 0, replicas
}

func refuseMembers(kind v1alpha1.OperationType, targets, size int, dbc *v1alpha1.DatabaseCluster) fsm.Report {
	switch {
	case kind == v1alpha1.Decommission && targets > 0 && size-targets < int(dbc.Spec.MinMembers):
		return report(v1alpha1.ReasonMinMembers, "this would leave %s, and minMembers is %d", text.Count(size-targets, "member", "members"), dbc.Spec.MinMembers)
	case kind == v1alpha1.Drain && targets > 1:
		return report(v1alpha1.ReasonInvalidSpec, "a drained member stays out of service, so a Drain of %d members could never end", targets)
	}
	return fsm.Report{}
}

// racks gives a line for each rack that has targets, in the manner of groups.
func (h *handlers) racks(ctx context.Context, r *Request) (lines []v1alpha1.GroupStatus, err error) {
	dbc := &v1alpha1.DatabaseCluster{}
	if err := h.Cache.Get(ctx, keyOf(r.Object.Spec.Database), dbc, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("get the DatabaseCluster: %w", err)
	}
	lines = groups(r, nil)
	for i := range lines {
		for _, rack := range dbc.Status.Racks {
			if rack.Name != lines[i].Name {
				continue
			}
			versions := map[string]int{}
			for _, member := range rack.Pods {
				versions[member.Version]++
			}
			lines[i].Members, lines[i].Ready, lines[i].Versions = rack.Members, rack.ReadyMembers, commonest(versions)
		}
	}
	return lines, nil
}
