package plugin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/drift"
	"github.com/nodeops-dev/nodeops/internal/plugin/advice"
	"github.com/nodeops-dev/nodeops/internal/plugin/names"
	"github.com/nodeops-dev/nodeops/internal/plugin/screen"
	"github.com/nodeops-dev/nodeops/internal/plugin/view"
)

var policyKind = v1alpha1.GroupVersion.WithKind("NodeOperationPolicy")

// namesPolicy wants the kind written out, since a bare name could pause the wrong thing.
func namesPolicy(reference string) bool {
	kind, _, qualified := strings.Cut(strings.ToLower(reference), "/")
	kind = strings.TrimSuffix(kind, "."+v1alpha1.GroupVersion.Group)
	return qualified && slices.Contains([]string{"nopol", "nodeoperationpolicy", "nodeoperationpolicies"}, kind)
}

func (a *app) findPolicy(ctx context.Context, reference string) (*v1alpha1.NodeOperationPolicy, error) {
	_, name, _ := strings.Cut(reference, "/")
	if !namesPolicy(reference) || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, fmt.Errorf("%q names no policy; write nopol/NAME, and give operations and requests a command of their own", reference)
	}
	if a.cluster == nil {
		if err := a.connectInstalled(ctx); err != nil {
			return nil, err
		}
	}
	policy := &v1alpha1.NodeOperationPolicy{}
	err := a.cluster.Get(ctx, client.ObjectKey{Name: name}, policy)
	if apierrors.IsNotFound(err) {
		// Without the list there is only no suggestion.
		known, _ := a.cluster.Names(ctx, policyKind)
		return nil, fmt.Errorf("there is no policy %s; %s", name, names.Hint(name, known, "list them with "+a.cluster.Nodeops("status")))
	}
	return policy, err
}

// setSuspended finds all before any is changed, so that a typo leaves nothing half done.
func (a *app) setSuspended(ctx context.Context, l *launch, references []string, suspend bool) error {
	var policies []*v1alpha1.NodeOperationPolicy
	for _, reference := range references {
		policy, err := a.findPolicy(ctx, reference)
		if err != nil {
			return err
		}
		policies = append(policies, policy)
	}
	done := "resumed"
	if suspend {
		done = "suspended; the operations that run go on to their end"
	}
	for _, policy := range policies {
		if err := a.patch(ctx, &l.dryRun, policy, fields{"suspend": suspend}, nil); err != nil {
			return err
		}
		if !l.output.forPrograms() {
			a.out.Linef(screen.Plain, "nodeoperationpolicy/%s %s%s", policy.Name, done, l.dryRun.suffix())
		} else if err := l.output.printObject(a.streams.Out, policyKind, policy); err != nil {
			return err
		}
	}
	a.warnIfNoController(ctx)
	return nil
}

func (a *app) explainPolicy(ctx context.Context, format *output, reference string) error {
	policy, err := a.findPolicy(ctx, reference)
	if err != nil {
		return err
	}
	e := &explanation{Kind: policyKind.Kind, Name: policy.Name, Status: policy.Status, Advice: []advice.Advice{}}
	c := advice.Case{Name: policy.Name, Request: policy.Status.Request}
	if entry, special := advice.ForPolicy(policy.Status.Reason, c, a.cluster.Session); special {
		e.Advice = append(e.Advice, entry)
	}
	a.advise(e, policy.Status.Reason, c)
	a.warnIfNoController(ctx)
	if format.forPrograms() {
		return format.encode(a.streams.Out, e)
	}
	page := format.page(a.out)
	renderPolicy(page, policy)
	for _, entry := range e.Advice {
		entry.Render(page)
	}
	a.out.Print(page)
	return nil
}

func renderPolicy(page *screen.Page, policy *v1alpha1.NodeOperationPolicy) {
	status, tone := &policy.Status, screen.Plain
	if drift.Stalls(status.Reason) {
		tone = screen.Bad
	}
	page.Linef(screen.Faint, "nodeoperationpolicy/%s", policy.Name)
	page.Textf(screen.Strong, 0, "%s: %d of %d nodes have drifted", policy.Spec.Request.Template.Type, status.Drifted, status.Selected)
	page.Textf(tone, 0, "%s", cmp.Or(view.Why(status.Reason, status.Message), "No controller has looked at it yet."))
	if status.Cron != nil {
		page.Textf(screen.Plain, 0, "The schedule is due at %s.", status.Cron.NextAt.UTC().Format(time.RFC3339))
	}
	if len(status.DriftedNodes) > 0 {
		page.Gap()
	}
	for _, node := range status.DriftedNodes {
		if node.Deferred != "" {
			node.Message += "; deferred, as " + node.Deferred
		}
		page.Itemf(screen.Plain, 2, "%s: %s", node.Name, node.Message)
	}
	if more := int(status.Drifted) - len(status.DriftedNodes); more > 0 {
		page.Linef(screen.Faint, "  and %d more; in all, %s", more, status.TriggerSummary)
	}
}
