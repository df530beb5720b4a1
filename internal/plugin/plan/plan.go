// Package plan predicts what an operation or a request would do, and what would block it, without changing anything.
// It classifies pods, runs the preflight and orders targets with the same packages as the controller.
// Only the check of where evicted pods would fit is an estimate: see placement.go.
package plan

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/node/drain"
	"github.com/nodeops-dev/nodeops/internal/node/preflight"
	"github.com/nodeops-dev/nodeops/internal/plugin/advice"
	"github.com/nodeops-dev/nodeops/internal/plugin/cluster"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
	"github.com/nodeops-dev/nodeops/internal/rollout/gates"
)

// Plan is the prediction, for the cluster as it is now.
type Plan struct {
	Type v1alpha1.OperationType `json:"type"`
	// Policy is set in the plan of a policy.
	Policy *Policy `json:"policy,omitempty"`
	// Blocked is set if any finding blocks.
	Blocked bool `json:"blocked"`
	// Findings concern the whole plan.
	Findings  []Finding       `json:"findings,omitempty"`
	Steps     []*Step         `json:"steps"`
	Advice    []advice.Advice `json:"advice,omitempty"`
	Surgeable []Surgeable     `json:"surgeable,omitempty"`
	Unchecked []string        `json:"unchecked,omitempty"`

	// Refusals are the findings for which the controller's preflight would fail the work. Those that concern every target come first.
	Refusals []Refusal `json:"-"`
	// EarlyRefusal is why a request would fail without waiting for its predecessors, if it would.
	EarlyRefusal string `json:"-"`
}

// Refusal is the reason and message with which an operation or a request would fail.
type Refusal struct {
	// Target is empty if the refusal concerns every target.
	Target  string
	Reason  v1alpha1.Reason
	Message string
}

// Step is the operation on one target.
type Step struct {
	// Wave numbers the sets of targets that would start together, from 1. It is zero for a target that would never start.
	Wave   int    `json:"wave"`
	Target string `json:"target"`
	Group  string `json:"group,omitempty"`
	// Stage is the stage that the target would be in, from 1. It is zero if the request has no stages.
	Stage int `json:"stage,omitempty"`
	// Gates are the gates that apply to the target, open or closed.
	Gates []string `json:"gates,omitempty"`
	// Leaving and Staying count the node's pods.
	Leaving  int       `json:"leaving"`
	Staying  int       `json:"staying"`
	Findings []Finding `json:"findings,omitempty"`

	operation *v1alpha1.NodeOperation
	// node is nil if the target is no node, or has yet to register.
	node    *corev1.Node
	leaving []drain.Decision
}

// Severity is what a finding means for the operation.
type Severity string

// The severities.
const (
	// Blocks will not clear unless someone acts.
	Blocks Severity = "Blocks"
	// Waits may clear on its own.
	Waits Severity = "Waits"
	// Notes is only information.
	Notes Severity = "Note"
)

// Finding is a blocker, as the controller would report it.
type Finding struct {
	Severity Severity `json:"severity"`
	v1alpha1.Blocker
}

func newFinding(severity Severity, reason v1alpha1.Reason, format string, args ...any) Finding {
	return Finding{severity, v1alpha1.Blocker{Reason: reason, Message: fmt.Sprintf(format, args...)}}
}

// planner holds the state of one call of Make.
type planner struct {
	*ClusterState
	plan     *Plan
	template *v1alpha1.OperationTemplate
	// request is nil when planning a single operation.
	request *v1alpha1.NodeOperationRequest
	// firstAlone is set if a policy must see its first node cured before it starts a second.
	firstAlone bool
	now        time.Time

	nodes   map[string]*corev1.Node
	podsOn  map[string][]*corev1.Pod
	budgets drain.Budgets
	policy  *drain.Policy
	// causes remembers, by budget, why it is used up.
	causes map[string]*v1alpha1.BlockerCause

	checker   *preflight.Checker
	evictions *preflight.Evictions
	// err is set if a read that was made during planning failed.
	err error
}

// Make builds the plan for a subject, which need not exist in the cluster.
func Make(ctx context.Context, state *ClusterState, subject cluster.Subject, now time.Time) (_ *Plan, err error) {
	p := &planner{
		ClusterState: state, template: subject.Template(), request: subject.Request.DeepCopy(), now: now,
		plan:  &Plan{Type: subject.Template().Type, Steps: []*Step{}, Unchecked: slices.Clone(state.Unchecked)},
		nodes: map[string]*corev1.Node{}, podsOn: map[string][]*corev1.Pod{}, budgets: drain.NewBudgets(state.Budgets),
		causes: map[string]*v1alpha1.BlockerCause{},
	}
	if p.policy, err = drain.Compile(p.template.Drain, state.Controller); err != nil {
		return nil, err
	}
	for i := range state.Nodes {
		p.nodes[state.Nodes[i].Name] = &state.Nodes[i]
	}
	for _, pod := range state.Pods {
		p.podsOn[pod.Spec.NodeName] = append(p.podsOn[pod.Spec.NodeName], pod)
	}
	gates.MarkYieldingBudgets(p.budgets, state.Gates, state.Pods)
	p.evictions = preflight.NewEvictions(state.Client, state.Pods, p.budgets)
	p.checker = &preflight.Checker{
		Client: state.Client, Namespace: state.Controller.Namespace, Now: now, MayLackAccess: true,
		ServerVersion: func(context.Context) (string, error) { return state.ServerVersion, nil },
	}
	if op := subject.Operation.DeepCopy(); op != nil {
		p.checkSpec(ctx, op)
		p.addStep(ctx, op)
	} else if err := p.planRequest(ctx); err != nil {
		return nil, err
	}
	if p.Freeze.Active {
		p.addFinding(newFinding(Blocks, v1alpha1.ReasonFrozen, "%s", p.Freeze))
	}
	p.addPreflight(&p.plan.Findings, preflight.SpecDeadlines(p.template), nil)
	p.assignWaves()
	p.checkTargets(ctx)
	p.checkPlacement()
	p.suggestSurges(ctx)
	if p.err != nil {
		return nil, p.err
	}
	p.plan.finalize()
	return p.plan, nil
}

func (p *planner) planRequest(ctx context.Context) error {
	request, err := preflight.NewRequest(p.request, lo.ToSlicePtr(p.Nodes))
	if err != nil {
		return err
	}
	if p.request.Spec.Database != nil {
		request.Targets = p.Members
	}
	if refusal := p.Refusal; refusal != nil {
		p.addFinding(newFinding(Blocks, v1alpha1.Reason(refusal.Reason), "%s", refusal.Message))
		p.plan.Refusals = append(p.plan.Refusals, Refusal{Reason: v1alpha1.Reason(refusal.Reason), Message: refusal.Message})
	}
	p.checkRequest(ctx, request)

	p.request.Status.Phase, p.request.Status.Total = v1alpha1.PhaseRunning, int32(len(request.Targets)+len(request.Missing))
	for _, target := range request.Targets {
		p.addStep(ctx, fleet.NewChild(p.request, target, 0))
	}
	p.planRollout()
	if closed, _ := fleet.StartBlocker(p.request, nil, p.now); closed.Blocks() {
		p.addFinding(newFinding(Waits, closed.Reason, "%s", closed.Message))
	}
	return nil
}

func (p *planner) addFinding(finding Finding) { p.plan.Findings = append(p.plan.Findings, finding) }

// AddNote adds a finding that concerns the whole plan, and does not block it.
func (p *Plan) AddNote(message string) {
	p.Findings = append(p.Findings, newFinding(Notes, "", "%s", message))
}

func (p *Plan) finalize() {
	p.Blocked = worstSeverity(p.Findings) == Blocks
	for _, step := range p.Steps {
		slices.SortStableFunc(step.Findings, func(a, b Finding) int { return a.Severity.rank() - b.Severity.rank() })
		p.Blocked = p.Blocked || worstSeverity(step.Findings) == Blocks
	}
}

func (s Severity) rank() int { return slices.Index([]Severity{Blocks, Waits, Notes, ""}, s) }

func worstSeverity(findings []Finding) (severity Severity) {
	for _, finding := range findings {
		if finding.Severity.rank() < severity.rank() {
			severity = finding.Severity
		}
	}
	return severity
}
