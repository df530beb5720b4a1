package request

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/kube/cached"
	"github.com/nodeops-dev/nodeops/internal/node/nodes"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
	"github.com/nodeops-dev/nodeops/internal/text"
)

// Summarize recounts the operations. The limits on its lists keep the status under 16 KiB for any number of targets.
func (h *Handlers) Summarize(ctx context.Context, r *Request) (fsm.Outcome, error) {
	all, err := cached.Nodes(ctx, h.Cache)
	if err != nil {
		return fsm.Outcome{}, err
	}
	s := v1alpha1.Summary{
		Total: max(r.Total, int32(len(r.Children))), ObservedRetry: r.ObservedRetry,
		Rollout: r.rolloutStatus(), HealthChecks: r.HealthChecks, HealthCheckFailure: r.HealthCheckFailure,
	}
	s.Stage = fleet.StagesOf(r.Object.Spec.Stages, &s).String()
	var troubled []*v1alpha1.NodeOperation
	for _, child := range r.Children {
		phase := cmp.Or(child.Status.Phase, v1alpha1.PhasePending)
		if s.Phases == nil {
			s.Phases = map[v1alpha1.Phase]int32{}
		}
		s.Phases[phase]++
		stuck := child.Status.IsStuck(r.Now)
		if stuck {
			s.Stuck++
		}
		if stuck || phase == v1alpha1.PhaseFailed {
			troubled = append(troubled, child)
		}
		switch {
		case fleet.HasSlot(child):
			s.Running++
		case !phase.Finished():
			s.Queued++
			if child.Status.PreparedAhead {
				s.PreparedAhead++
			}
		}
	}
	s.Succeeded, s.Failed = s.Phases[v1alpha1.PhaseSucceeded], s.Phases[v1alpha1.PhaseFailed]
	s.Skipped = s.Total - s.Queued - s.Running - s.Succeeded - s.Failed
	s.Groups, s.Trouble = groupStatuses(r, all), troubleSample(troubled)
	if r.Object.Spec.Database != nil {
		if s.Groups, err = h.rackStatuses(ctx, r); err != nil {
			return fsm.Outcome{}, err
		}
	}
	*r.Summary = s
	return fsm.Fire(fsm.Done, fsm.Report{Progress: r.progress()}), nil
}

// progress is SUCCEEDED/TOTAL. Failed and skipped targets do not count, or a cancelled request would look complete.
func (r *Request) progress() string { return fmt.Sprintf("%d/%d", r.Succeeded, r.Total) }

// report returns a report with the request's progress, and with this step's warning if there is one.
func (r *Request) report(reason v1alpha1.Reason, format string, args ...any) fsm.Report {
	return fsm.Report{Reason: string(reason), Message: fmt.Sprintf(format, args...) + r.warning, Progress: r.progress()}
}

func troubleSample(troubled []*v1alpha1.NodeOperation) (trouble []v1alpha1.Trouble) {
	slices.SortFunc(troubled, func(a, b *v1alpha1.NodeOperation) int { return cmp.Compare(a.Name, b.Name) })
	for _, child := range troubled[:min(len(troubled), v1alpha1.MaxTrouble)] {
		trouble = append(trouble, v1alpha1.Trouble{
			Operation: child.Name, Target: child.Spec.TargetName(),
			Phase: child.Status.Phase, Reason: child.Status.Reason, Message: text.Line(child.Status.Message, v1alpha1.MaxTroubleLength),
		})
	}
	return trouble
}

type group struct {
	v1alpha1.GroupStatus
	versions map[string]int
}

// groupStatuses returns the status of each group of nodes. If there are too many, the unfinished ones are kept.
func groupStatuses(r *Request, all []*corev1.Node) (statuses []v1alpha1.GroupStatus) {
	byName := map[string]*group{}
	of := func(name string) *group {
		if byName[name] == nil {
			byName[name] = &group{GroupStatus: v1alpha1.GroupStatus{Name: text.Line(name, v1alpha1.MaxGroupNameLength)}, versions: map[string]int{}}
		}
		return byName[name]
	}
	for _, child := range r.Children {
		g := of(fleet.TargetOf(child).Group)
		g.Targets++
		if child.Status.Phase == v1alpha1.PhaseSucceeded {
			g.Done++
		}
	}
	selected := fleet.Selected(r.Object, r.Children, all)
	for _, node := range all {
		if selected[node.Name] {
			g := of(node.Labels[string(r.Object.Spec.GroupBy)])
			g.Members++
			g.versions[node.Status.NodeInfo.KubeletVersion]++
			if nodes.Serving(node) {
				g.Ready++
			}
		}
	}
	unfinishedFirst := slices.SortedFunc(maps.Values(byName), func(a, b *group) int {
		return cmp.Or(cmp.Compare(min(b.Targets-b.Done, 1), min(a.Targets-a.Done, 1)), cmp.Compare(a.Name, b.Name))
	})
	for _, g := range unfinishedFirst[:min(len(byName), v1alpha1.MaxGroups)] {
		g.Versions = mostCommonVersions(g.versions)
		statuses = append(statuses, g.GroupStatus)
	}
	slices.SortFunc(statuses, func(a, b v1alpha1.GroupStatus) int { return cmp.Compare(a.Name, b.Name) })
	return statuses
}

func mostCommonVersions(counts map[string]int) (versions []string) {
	delete(counts, "")
	ranked := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	for _, version := range ranked[:min(len(ranked), v1alpha1.MaxGroupVersions)] {
		versions = append(versions, text.Line(version, v1alpha1.MaxGroupVersionLength))
	}
	slices.Sort(versions)
	return versions
}

// rackStatuses returns a group status for each rack of a database that has targets.
func (h *Handlers) rackStatuses(ctx context.Context, r *Request) (statuses []v1alpha1.GroupStatus, err error) {
	dbc := &v1alpha1.DatabaseCluster{}
	if err := h.Cache.Get(ctx, fleet.DatabaseKey(r.Object.Spec.Database), dbc, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("get the DatabaseCluster: %w", err)
	}
	statuses = groupStatuses(r, nil)
	for i := range statuses {
		for _, rack := range dbc.Status.Racks {
			if rack.Name != statuses[i].Name {
				continue
			}
			versions := map[string]int{}
			for _, member := range rack.Pods {
				versions[member.Version]++
			}
			statuses[i].Members, statuses[i].Ready, statuses[i].Versions = rack.Members, rack.ReadyMembers, mostCommonVersions(versions)
		}
	}
	return statuses, nil
}
