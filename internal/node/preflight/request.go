package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/node/job"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
)

// sampleSize is how many targets a request's preflight reads and tries in a dry run, however many it has.
const sampleSize = 8

// NewRequest resolves the targets of a request on nodes or on a pool, from all of the cluster's nodes.
func NewRequest(object *v1alpha1.NodeOperationRequest, all []*corev1.Node) (Request, error) {
	selector, err := object.Spec.NodeSelector.Compile()
	if err != nil {
		return Request{}, err
	}
	var selected []metav1.PartialObjectMetadata
	for _, node := range all {
		if selector.Matches(labels.Set(node.Labels)) {
			selected = append(selected, metav1.PartialObjectMetadata{ObjectMeta: node.ObjectMeta})
		}
	}
	r := Request{Object: object, Nodes: all}
	r.Targets, r.Missing = fleet.Targets(&object.Spec, selected)
	r.Targets = append(r.Targets, fleet.Slots(object.Spec.Count)...)
	return r, nil
}

// Request finds what refuses a whole request when it fans out, besides what Targets finds. What concerns
// only some targets, or may pass before their turn, is left to each operation's own preflight.
func (c *Checker) Request(ctx context.Context, r Request) (Findings, error) {
	findings, err := c.Spec(ctx, r.operation(fleet.Target{}, nil))
	if _, refused := findings.Refusal(); refused || err != nil {
		return findings, err
	}
	if skew, err := c.checkSkewOfAgents(ctx, r); len(skew) > 0 || err != nil {
		return append(findings, skew...), err
	}
	more, err := c.checkEveryTarget(ctx, r)
	return append(findings, more...), err
}

// BeforePredecessors finds what refuses a request whatever the requests in its after do.
// Those may add, remove and upgrade nodes, so it does not check the targets or the version.
func (c *Checker) BeforePredecessors(ctx context.Context, object *v1alpha1.NodeOperationRequest, all []*corev1.Node) (Findings, error) {
	r, err := NewRequest(object, all)
	if err != nil {
		return nil, err
	}
	findings, err := c.checkReferences(ctx, r.operation(fleet.Target{}, nil))
	if spec := &object.Spec; !spec.SkipMissing {
		findings = append(findings, checkSize(&spec.Template, len(spec.Nodes)+int(spec.Count))...)
	}
	if _, refused := findings.Refusal(); refused || err != nil {
		return findings, err
	}
	more, err := c.checkEveryTarget(ctx, r)
	return append(findings, slices.DeleteFunc(more, func(f Finding) bool { return f.Severity == Refusal && f.cause != causeAdmission })...), err
}

// operation returns the operation that the request would create for a target.
func (r Request) operation(target fleet.Target, node *corev1.Node) Operation {
	child := fleet.NewChild(r.Object, target, 0)
	return Operation{Name: child.Name, UID: r.Object.UID, Spec: &child.Spec, Node: node}
}

// checkEveryTarget refuses a request if every target that needs work would be refused, for a permanent cause.
// It reads only a sample of the targets, and stops at the first that could work.
func (c *Checker) checkEveryTarget(ctx context.Context, r Request) (Findings, error) {
	if !RunsJobs(&r.Object.Spec.Template) {
		return nil, nil
	}
	needWork, eligible, err := c.classifyTargets(ctx, r)
	if err != nil || len(needWork) == 0 {
		return nil, err
	}
	candidates := eligible
	if len(eligible) == 0 {
		// The nodes may have come from a cache, so the sample has to confirm this.
		candidates = needWork
	}
	var refusals Findings
	for _, target := range sample(candidates) {
		findings, err := c.checkSampled(ctx, r, target)
		permanent := slices.DeleteFunc(findings.Of(Refusal), func(f Finding) bool { return f.cause == causeTemporary })
		if err != nil || len(permanent) == 0 {
			return findings.Of(Unchecked), err
		}
		refusals = append(refusals, permanent[0])
	}
	// That some nodes are too small says nothing of the nodes that were not read.
	if len(eligible) > sampleSize && slices.ContainsFunc(refusals, func(f Finding) bool { return f.cause != causeAdmission }) {
		return nil, nil
	}
	if len(needWork) > 1 {
		refusals[0].Message = "every target would be refused: " + refusals[0].Message
	}
	return refusals[:1], nil
}

// classifyTargets returns the targets that need work, and those of them that their labels and versions do not rule out.
func (c *Checker) classifyTargets(ctx context.Context, r Request) (needWork, eligible []fleet.Target, err error) {
	spec := &r.Object.Spec.Template
	// A pod's node constraints are the same for every target.
	planned, err := c.planJobs(ctx, r.operation(fleet.Target{}, &corev1.Node{}))
	if err != nil {
		return nil, nil, err
	}
	var pods []*corev1.Pod
	for _, p := range planned {
		if p.onTarget {
			pods = append(pods, job.PodOf(p.object))
		}
	}
	byName := lo.KeyBy(r.Nodes, func(node *corev1.Node) string { return node.Name })
	for _, target := range r.Targets {
		node := byName[string(target.Node)]
		if node != nil && UpToDate(spec, node) {
			continue
		}
		needWork = append(needWork, target)
		if node == nil || (len(checkDowngrade(spec.Upgrade, node).Of(Refusal)) == 0 &&
			!slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return whyCannotRun(pod, node) != "" })) {
			eligible = append(eligible, target)
		}
	}
	return needWork, eligible, nil
}

// checkSampled checks one target's version and Jobs against an uncached copy of its node.
func (c *Checker) checkSampled(ctx context.Context, r Request, target fleet.Target) (findings Findings, err error) {
	var node *corev1.Node
	if target.Node != "" {
		node = &corev1.Node{}
		switch err := c.Client.Get(ctx, client.ObjectKey{Name: string(target.Node)}, node); {
		case apierrors.IsNotFound(err):
			node = nil
		case err != nil:
			return nil, fmt.Errorf("get node %s: %w", target.Node, err)
		case UpToDate(&r.Object.Spec.Template, node):
			return nil, nil
		default:
			findings = checkDowngrade(r.Object.Spec.Template.Upgrade, node)
		}
	}
	jobs, err := c.checkJobs(ctx, r.operation(target, node))
	return append(findings, jobs...), err
}

// sample returns at most sampleSize targets, spread evenly in the order of their names.
func sample(targets []fleet.Target) (picked []fleet.Target) {
	sorted := slices.SortedFunc(slices.Values(targets), func(a, b fleet.Target) int { return strings.Compare(a.Key(), b.Key()) })
	if len(sorted) <= sampleSize {
		return sorted
	}
	for i := range sampleSize {
		picked = append(picked, sorted[i*(len(sorted)-1)/(sampleSize-1)])
	}
	return picked
}
