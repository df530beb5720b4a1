package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/node/daemonwatch"
	"github.com/nodeops-dev/nodeops/internal/plugin/cluster"
	"github.com/nodeops-dev/nodeops/internal/plugin/view"
	"github.com/nodeops-dev/nodeops/internal/rollout/drift"
	"github.com/nodeops-dev/nodeops/internal/rollout/window"
	"github.com/nodeops-dev/nodeops/internal/text"
)

const (
	daemonSetTimeout = 30 * time.Second
	daemonSetPoll    = 50 * time.Millisecond
)

// Policy is what a policy would report about its nodes.
type Policy struct {
	Name         string                 `json:"name"`
	Selected     int32                  `json:"selected"`
	Drifted      int32                  `json:"drifted"`
	DriftedNodes []v1alpha1.DriftedNode `json:"driftedNodes,omitempty"`
	// Request is the spec of the request that it would create, if it would create one.
	Request *v1alpha1.NodeOperationRequestSpec `json:"request,omitempty"`

	status v1alpha1.NodeOperationPolicyStatus
}

// ReadDaemonSets reads which pods of the policy's DaemonSets are out of date, with the controller's own code.
func (state *ClusterState) ReadDaemonSets(ctx context.Context, c kubernetes.Interface, policy *v1alpha1.NodeOperationPolicy) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watcher := daemonwatch.New(ctx, c, func() {})
	err := wait.PollUntilContextTimeout(ctx, daemonSetPoll, daemonSetTimeout, true, func(context.Context) (bool, error) {
		state.DaemonSets = watcher.Follow(policy.Spec.Triggers.DaemonSets)
		return lo.EveryBy(lo.Values(state.DaemonSets), func(set drift.DaemonSet) bool { return set.Synced || set.Err != nil }), nil
	})
	if err != nil {
		return fmt.Errorf("read the DaemonSets in triggers.daemonSets: %w", err)
	}
	return nil
}

// MakeForPolicy builds the plan for the request that a policy would create now, if it had no earlier request.
func MakeForPolicy(ctx context.Context, state *ClusterState, policy *v1alpha1.NodeOperationPolicy, now time.Time) (*Plan, error) {
	preview := newPolicyPreview(state, policy, now)
	decision := drift.Decide(preview.policy, preview.world)
	status := decision.Status
	// The schedule is not really due, so do not say that it was.
	for i, node := range status.DriftedNodes {
		status.DriftedNodes[i].Message = strings.Replace(node.Message, "the schedule was due at "+now.UTC().Format(time.RFC3339), "the next scheduled run would include it", 1)
	}
	summary := &Policy{Name: policy.Name, Selected: status.Selected, Drifted: status.Drifted, DriftedNodes: status.DriftedNodes, status: status}

	p := &Plan{Type: policy.Spec.Request.Template.Type, Steps: []*Step{}}
	if request := decision.Create; request != nil {
		request.Spec.Windows, summary.Request = policy.Spec.Request.Windows, &request.Spec
		var err error
		if p, err = Make(ctx, state, cluster.Subject{Request: request}, now); err != nil {
			return nil, err
		}
	} else {
		p.Findings = append(p.Findings, newFinding(lo.Ternary(drift.IsStalled(status.Reason), Blocks, Notes), status.Reason, "%s", status.Message))
	}
	if why := view.TooManyUnhealthy(&status); why != "" && status.Reason != v1alpha1.ReasonTooManyUnhealthy {
		p.Findings = append(p.Findings, newFinding(Blocks, v1alpha1.ReasonTooManyUnhealthy, "%s", why))
	}
	// A policy in the cluster may have been stopped by something that only its history shows.
	if stored := &policy.Status; drift.IsStalled(stored.Reason) && stored.Reason != status.Reason {
		p.Findings = append(p.Findings, newFinding(Blocks, stored.Reason, "%s", stored.Message))
	}
	p.Policy, p.Findings = summary, append(p.Findings, preview.notes...)
	p.finalize()
	return p, nil
}

// policyPreview is the input to the policy's decision, changed so that it acts now. Each change has a note.
type policyPreview struct {
	policy *v1alpha1.NodeOperationPolicy
	world  drift.World
	notes  []Finding
}

func newPolicyPreview(state *ClusterState, policy *v1alpha1.NodeOperationPolicy, now time.Time) *policyPreview {
	v := &policyPreview{
		policy: &v1alpha1.NodeOperationPolicy{ObjectMeta: metav1.ObjectMeta{Name: policy.Name}, Spec: *policy.Spec.DeepCopy()},
		world:  drift.World{Now: now, RunningOperation: state.runningOperation},
	}
	// The decision reports an invalid selector.
	if selector, err := policy.Spec.NodeSelector.Compile(); err == nil {
		v.world.Nodes = lo.Filter(lo.ToSlicePtr(state.Nodes), func(node *corev1.Node, _ int) bool { return selector.Matches(labels.Set(node.Labels)) })
	}
	spec := &v.policy.Spec
	if spec.Suspend || spec.DryRun {
		v.note("the policy does nothing while spec.%s is set", lo.Ternary(spec.Suspend, "suspend", "dryRun"))
	}
	if len(spec.After) > 0 {
		v.note("the policy first waits until these policies have nothing left to do: %s", text.JoinFirst(lo.Map(spec.After, func(name v1alpha1.ObjectName, _ int) string { return string(name) }), 5))
	}
	spec.Suspend, spec.DryRun = false, false
	// A closed window would keep the policy from creating its request. An invalid one must stay, to be reported.
	if _, err := window.Parse(spec.Request.Windows); err == nil {
		spec.Request.Windows = nil
	}
	v.assumeTimersElapsed()
	v.assumeMachinesOutdated()
	v.addDaemonSets(state.DaemonSets)
	return v
}

func (v *policyPreview) note(format string, args ...any) {
	v.notes = append(v.notes, newFinding(Notes, "", format, args...))
}

func (v *policyPreview) assumeTimersElapsed() {
	triggers, now := &v.policy.Spec.Triggers, v.world.Now
	if cron := triggers.Cron; cron != nil {
		if schedule, err := window.ParseSchedule(cron.Schedule, cron.TimeZone); err == nil {
			v.policy.Status.Cron = &v1alpha1.CronStatus{CronTrigger: *cron, NextAt: metav1.NewTime(now)}
			v.note("this plan assumes that the schedule is due now; the next scheduled run is at %s", schedule.After(now).UTC().Format(time.RFC3339))
		}
	}
	for i, mark := range triggers.Marks {
		// Only a condition has its own time. For other marks, the controller counts from when it first sees them.
		if mark.For != "" && mark.Condition == "" {
			triggers.Marks[i].For = ""
			v.note("this plan assumes that triggers.marks[%d] has already matched for %s", i, mark.For)
		}
	}
}

func (v *policyPreview) assumeMachinesOutdated() {
	if v.policy.Spec.Triggers.OutdatedMachine == nil {
		return
	}
	v.world.Machines = lo.SliceToMap(v.world.Nodes, func(node *corev1.Node) (string, drift.Machine) {
		return node.Spec.ProviderID, drift.Machine{Outdated: true, AskedAt: v.world.Now}
	})
	v.note("this plan assumes that every machine is outdated, because only the controller can ask the provider; to see the real list, apply the policy with dryRun: true")
}

func (v *policyPreview) addDaemonSets(read map[v1alpha1.DaemonSetReference]drift.DaemonSet) {
	v.world.DaemonSets = map[v1alpha1.DaemonSetReference]drift.DaemonSet{}
	for _, name := range v.policy.Spec.Triggers.DaemonSets {
		set := read[name]
		if apierrors.IsForbidden(set.Err) {
			set = drift.DaemonSet{Synced: true, Behind: lo.SliceToMap(v.world.Nodes, func(node *corev1.Node) (string, bool) { return node.Name, true })}
			v.note("this plan assumes that every pod of DaemonSet %s is out of date, because you may not list and watch DaemonSets and list ControllerRevisions", name)
		}
		v.world.DaemonSets[name] = set
	}
}

func (state *ClusterState) runningOperation(node *corev1.Node) string {
	i := slices.IndexFunc(state.Operations, func(op v1alpha1.NodeOperation) bool {
		return op.Status.Phase.Started() && !op.Status.Phase.Finished() && string(op.Spec.Node) == node.Name
	})
	if i < 0 {
		return ""
	}
	return state.Operations[i].Name
}
