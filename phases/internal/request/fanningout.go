package request

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/kube/apiserver"
	"github.com/nodeops-dev/nodeops/internal/kube/cached"
	"github.com/nodeops-dev/nodeops/internal/node/preflight"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
	"github.com/nodeops-dev/nodeops/internal/text"
)

// cacheLag is how soon to look in the cache for what has just been written.
const cacheLag = 50 * time.Millisecond

// CreateOperations runs the preflight, and creates a queued operation for each target. It is done
// only when the cache has them all, so that from then on a missing operation is one that was deleted.
func (h *Handlers) CreateOperations(ctx context.Context, r *Request) (fsm.Outcome, error) {
	targets, missing, err := h.targets(ctx, &r.Object.Spec)
	if err == nil {
		err = h.checkAtFanOut(ctx, r, targets, missing)
	}
	if err != nil {
		return fsm.Outcome{}, err
	}
	created := map[string]bool{}
	for _, child := range r.Children {
		created[fleet.TargetOf(child).Key()] = true
	}
	toCreate := slices.DeleteFunc(targets, func(target fleet.Target) bool { return created[target.Key()] })
	missing = slices.DeleteFunc(missing, func(name string) bool { return created[name] })
	total := len(created) + len(toCreate) + len(missing)

	if len(toCreate) > 0 {
		creating := report(v1alpha1.ReasonCreatingOperations, "creating %s", text.Count(total-len(missing), "operation", "operations"))
		creating.Progress = fmt.Sprintf("0/%d", total)
		return fsm.Wait(creating).Until(r.Now.Add(cacheLag)), h.create(ctx, r, toCreate, 0)
	}
	r.Total, r.ObservedRetry = int32(total), r.Object.Spec.Retry
	return done, nil
}

func (h *Handlers) create(ctx context.Context, r *Request, targets []fleet.Target, retry int32) error {
	return writeBatch(ctx, h.Parallelism, targets, func(ctx context.Context, target fleet.Target) error {
		return h.createChild(ctx, r, fleet.NewChild(r.Object, target, retry))
	})
}

// createChild creates an operation, unless an earlier pass has. It fails if an operation that the request
// does not own has the same name. That one would never count as a child, so the request would wait in vain.
func (h *Handlers) createChild(ctx context.Context, r *Request, child *v1alpha1.NodeOperation) error {
	err := h.Live.Create(ctx, child)
	if apierrors.IsAlreadyExists(err) {
		var existing v1alpha1.NodeOperation
		if err = h.Live.Get(ctx, client.ObjectKeyFromObject(child), &existing); err == nil && !metav1.IsControlledBy(&existing, r.Object) {
			err = errors.New("one with that name exists, but this request does not own it; it may have been restored from a backup, so delete it")
		}
	}
	if err != nil {
		return fmt.Errorf("create operation %s: %w", child.Name, err)
	}
	return nil
}

// targets returns the request's targets, and the nodes that it names but that do not exist. It uses uncached reads, or a
// node that was labelled a moment ago would be left out for good.
func (h *Handlers) targets(ctx context.Context, spec *v1alpha1.NodeOperationRequestSpec) (targets []fleet.Target, missing []string, err error) {
	if spec.Database != nil {
		targets, err = fleet.MemberTargets(ctx, h.Live, spec)
		return targets, nil, err
	}
	if spec.Count > 0 {
		return fleet.Slots(spec.Count), nil, nil
	}
	selector, err := spec.NodeSelector.Compile()
	if err != nil {
		return nil, nil, err
	}
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NodeList"))
	var selected []metav1.PartialObjectMetadata
	// Keep only what names a target. The metadata of thousands of nodes is tens of megabytes.
	err = apiserver.Each(ctx, h.Live, &list, func(node *metav1.PartialObjectMetadata) {
		kept := metav1.ObjectMeta{Name: node.Name, UID: node.UID}
		if group, labelled := node.Labels[string(spec.GroupBy)]; labelled {
			kept.Labels = map[string]string{string(spec.GroupBy): group}
		}
		selected = append(selected, metav1.PartialObjectMetadata{ObjectMeta: kept})
	}, client.MatchingLabelsSelector{Selector: selector})
	if err != nil {
		return nil, nil, fmt.Errorf("list nodes: %w", err)
	}
	targets, missing = fleet.Targets(spec, selected)
	return targets, missing, nil
}

// checkBeforeWaiting refuses a request that could not work whatever its predecessors do.
func (h *Handlers) checkBeforeWaiting(ctx context.Context, r *Request) error {
	if h.Namespace == "" {
		return nil
	}
	all, err := cached.Nodes(ctx, h.Cache)
	if err != nil {
		return err
	}
	findings, err := h.checker(r).BeforePredecessors(ctx, r.Object, all)
	return cmp.Or(refusalOf(ctx, findings), err)
}

// checkAtFanOut refuses a request that cannot work on these targets.
func (h *Handlers) checkAtFanOut(ctx context.Context, r *Request, targets []fleet.Target, missing []string) (err error) {
	subject := preflight.Request{Object: r.Object, Targets: targets, Missing: missing}
	if subject.Nodes, err = cached.Nodes(ctx, h.Cache); err != nil {
		return err
	}
	if err = refusalOf(ctx, preflight.Targets(subject)); err != nil {
		// The cache may not have a new pool yet, so a refusal is confirmed with an uncached read.
		if subject.Nodes, err = apiserver.StoredNodes(ctx, h.Live); err == nil {
			err = refusalOf(ctx, preflight.Targets(subject))
		}
	}
	// Fanning out takes many passes. The checks that call the API server are not repeated once it has begun.
	if err != nil || len(r.Children) > 0 || h.Namespace == "" {
		return err
	}
	findings, err := h.checker(r).Request(ctx, subject)
	return cmp.Or(err, refusalOf(ctx, findings))
}

func (h *Handlers) checker(r *Request) *preflight.Checker {
	return &preflight.Checker{Client: h.Live, Namespace: h.Namespace, ServerVersion: h.ServerVersion, Prometheus: h.Prometheus, Now: r.Now}
}

// refusalOf returns the first finding that refuses the request, as an error, or nil.
func refusalOf(ctx context.Context, findings preflight.Findings) error {
	findings.LogUnchecked(ctx)
	if refusal, found := findings.Refusal(); found {
		return fsm.Refuse(refusal.Reason, "%s", refusal.Message)
	}
	return nil
}
