// Package plan foresees an operation or a request. The verdicts on pods, the
// refusals and the order come from the packages that the controller runs on.
// Only where an evicted pod could go is its own estimate: see placement.go.
package plan

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/drain"
	"github.com/nodeops-dev/nodeops/internal/fleet"
	"github.com/nodeops-dev/nodeops/internal/kubeversion"
	"github.com/nodeops-dev/nodeops/internal/plugin/advice"
	"github.com/nodeops-dev/nodeops/internal/plugin/cluster"
)

// Plan is what would happen, as the cluster is now.
type Plan struct {
	Type v1alpha1.OperationType `json:"type"`
	// Blocked is set if any finding blocks.
	Blocked bool `json:"blocked"`
	// Findings concern the whole plan.
	Findings  []Finding       `json:"findings,omitempty"`
	Steps     []*Step         `json:"steps"`
	Advice    []advice.Advice `json:"advice,omitempty"`
	Surgeable []Surgeable     `json:"surgeable,omitempty"`
	Unchecked []string        `json:"unchecked,omitempty"`
}

// Step is the operation on one target.
type Step struct {
	// Wave numbers the sets of targets that would start together. It is zero for one that never would.
	Wave   int    `json:"wave"`
	Target string `json:"target"`
	Group  string `json:"group,omitempty"`
	// Leaving and Staying count the node's pods.
	Leaving  int       `json:"leaving"`
	Staying  int       `json:"staying"`
	Findings []Finding `json:"findings,omitempty"`

	operation *v1alpha1.NodeOperation
	// node is nil if the target is no node, or has yet to register.
	node    *corev1.Node
	leaving []drain.Verdict
}

// Severity is what a finding means for the operation.
type Severity string

// The severities.
const (
	// Blocks needs a person.
	Blocks Severity = "Blocks"
	// Waits may pass by itself.
	Waits Severity = "Waits"
	// Notes holds nothing up.
	Notes Severity = "Note"
)

// Finding is a blocker, as the controller would report it.
type Finding struct {
	Severity Severity `json:"severity"`
	v1alpha1.Blocker
}

func findingf(severity Severity, reason v1alpha1.Reason, format string, args ...any) Finding {
	return Finding{severity, v1alpha1.Blocker{Reason: reason, Message: fmt.Sprintf(format, args...)}}
}

// planner is one plan in the making.
type planner struct {
	*World
	plan     *Plan
	template *v1alpha1.OperationTemplate
	// request is nil for a lone operation.
	request *v1alpha1.NodeOperationRequest
	now     time.Time

	nodes   map[string]*corev1.Node
	podsOn  map[string][]*corev1.Pod
	budgets drain.Budgets
	policy  *drain.Policy
	// err is from a read on demand.
	err error
}

// Make plans the subject, which need not exist.
func Make(w *World, subject cluster.Subject, now time.Time) (_ *Plan, err error) {
	p := &planner{
		World: w, template: subject.Template(), request: subject.Request.DeepCopy(), now: now,
		plan:  &Plan{Type: subject.Template().Type, Steps: []*Step{}, Unchecked: w.Unchecked},
		nodes: map[string]*corev1.Node{}, podsOn: map[string][]*corev1.Pod{}, budgets: drain.NewBudgets(w.Budgets),
	}
	if p.policy, err = drain.Compile(p.template.Drain, w.Controller); err != nil {
		return nil, err
	}
	for i := range w.Nodes {
		p.nodes[w.Nodes[i].Name] = &w.Nodes[i]
	}
	for _, pod := range w.Pods {
		p.podsOn[pod.Spec.NodeName] = append(p.podsOn[pod.Spec.NodeName], pod)
	}
	if subject.Operation != nil {
		p.addStep(subject.Operation)
	} else if err := p.fanOut(); err != nil {
		return nil, err
	}
	p.checkWhole()
	p.order()
	p.checkRemovals()
	p.checkPlacement()
	p.suggestSurges()
	if p.err != nil {
		return nil, p.err
	}
	p.plan.conclude()
	return p.plan, nil
}

func (p *planner) fanOut() error {
	spec := &p.request.Spec
	selector, err := spec.NodeSelector.Compile()
	if err != nil {
		return err
	}
	var selected []metav1.PartialObjectMetadata
	for i := range p.Nodes {
		if selector.Matches(labels.Set(p.Nodes[i].Labels)) {
			selected = append(selected, metav1.PartialObjectMetadata{ObjectMeta: p.Nodes[i].ObjectMeta})
		}
	}
	targets, missing := fleet.Targets(spec, selected)
	if targets = append(targets, fleet.Slots(spec.Count)...); spec.Database != nil {
		targets = p.Members
		p.refuse(p.Refusal)
	} else {
		p.refuse(fleet.Refuse(spec, targets, missing))
		p.refuse(fleet.RefuseToEmpty(spec.Template.Type, targets, p.Nodes))
	}

	p.request.Status.Phase, p.request.Status.Total = v1alpha1.PhaseRunning, int32(len(targets)+len(missing))
	for _, target := range targets {
		p.addStep(fleet.NewChild(p.request, target, 0))
	}
	if closed, _ := fleet.Gate(p.request, nil, p.now); closed.Holds() {
		p.found(findingf(Waits, closed.Reason, "%s", closed.Message))
	}
	return nil
}

func (p *planner) found(finding Finding) { p.plan.Findings = append(p.plan.Findings, finding) }

func (p *planner) refuse(refusal fsm.Report) {
	if refusal.Reason != "" {
		p.found(findingf(Blocks, v1alpha1.Reason(refusal.Reason), "%s", refusal.Message))
	}
}

func (p *planner) checkWhole() {
	if p.Frozen {
		p.found(findingf(Blocks, v1alpha1.ReasonFrozen, "everything is frozen"))
	}
	for _, name := range p.MissingTemplates {
		p.found(findingf(Blocks, v1alpha1.ReasonTemplateNotFound, "there is no PodTemplate %s/%s", p.Controller.Namespace, name))
	}
	if upgrade := p.template.Upgrade; upgrade != nil && upgrade.Version != "" {
		if err := kubeversion.CheckSkew(upgrade.Version, p.ServerVersion); err != nil {
			p.found(findingf(Blocks, v1alpha1.ReasonVersionSkew, "%v", err))
		}
	}
}

func (p *Plan) conclude() {
	p.Blocked = worst(p.Findings) == Blocks
	for _, step := range p.Steps {
		slices.SortStableFunc(step.Findings, func(a, b Finding) int { return a.Severity.rank() - b.Severity.rank() })
		p.Blocked = p.Blocked || worst(step.Findings) == Blocks
	}
}

func (s Severity) rank() int { return slices.Index([]Severity{Blocks, Waits, Notes, ""}, s) }

func worst(findings []Finding) (severity Severity) {
	for _, finding := range findings {
		if finding.Severity.rank() < severity.rank() {
			severity = finding.Severity
		}
	}
	return severity
}
