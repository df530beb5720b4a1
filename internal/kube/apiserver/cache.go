package apiserver

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

// CacheOptions lists every kind that is cached, each trimmed to what is read. Pods are not among them.
func CacheOptions(namespace string) cache.Options {
	return cache.Options{
		ReaderFailOnMissingInformer: true,
		NewInformer:                 newPagedInformer,
		DefaultTransform:            cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&v1alpha1.NodeOperation{}:        {Transform: trimming(trimOperation)},
			&v1alpha1.NodeOperationRequest{}: {},
			&v1alpha1.NodeOperationPolicy{}:  {},
			&v1alpha1.NodeOperationGate{}:    {},
			&v1alpha1.DatabaseCluster{}:      {},
			&corev1.Namespace{}:              {Field: fields.OneTermEqualSelector("metadata.name", namespace)},
			&corev1.Node{}:                   {Transform: trimming(TrimNode)},
			&corev1.PersistentVolume{}:       {Transform: trimming(trimVolume)},
			&appsv1.DaemonSet{}:              {Transform: trimming(trimDaemonSet)},
			&storagev1.VolumeAttachment{}: {Transform: trimming(func(attachment *storagev1.VolumeAttachment) {
				attachment.Annotations, attachment.Status = nil, storagev1.VolumeAttachmentStatus{}
			})},
			&policyv1.PodDisruptionBudget{}: {Transform: trimming(func(budget *policyv1.PodDisruptionBudget) {
				budget.Annotations, budget.Status.DisruptedPods = nil, nil
			})},
			&batchv1.Job{}: {
				Namespaces: map[string]cache.Config{namespace: {}},
				Transform:  trimming(func(job *batchv1.Job) { job.Spec.Template = corev1.PodTemplateSpec{} }),
			},
		},
	}
}

// pageSize bounds how many untrimmed objects are in memory at once.
const pageSize = 100

// pagedInformer trims each page of its first list as it comes. Where the server cannot stream
// that list, an ordinary informer decodes all of it before trimming any, and that sets the peak memory.
type pagedInformer struct {
	toolscache.SharedIndexInformer
	trim toolscache.TransformFunc
}

func newPagedInformer(source toolscache.ListerWatcher, object runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	informer, server := &pagedInformer{}, toolscache.ToListerWatcherWithContext(source)
	informer.SharedIndexInformer = toolscache.NewSharedIndexInformer(toolscache.ToListWatcherWithWatchListSemantics(&toolscache.ListWatch{
		WatchFuncWithContext: server.WatchWithContext,
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			return informer.list(ctx, server)
		},
	}, source), object, resync, indexers)
	return informer
}

// SetTransform sets the function that trims objects. It must work in place, and be safe to repeat.
func (p *pagedInformer) SetTransform(trim toolscache.TransformFunc) error {
	p.trim = trim
	return p.SharedIndexInformer.SetTransform(trim)
}

// list reads and trims one page at a time. It sets no resource version, or the API server could answer from its cache and
// ignore the limit.
func (p *pagedInformer) list(ctx context.Context, server toolscache.ListerWithContext) (runtime.Object, error) {
	pages := pager.ListPager{PageSize: pageSize, PageFn: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := server.ListWithContext(ctx, options)
		if err != nil || p.trim == nil {
			return page, err
		}
		return page, meta.EachListItem(page, func(item runtime.Object) error {
			_, err := p.trim(item)
			return err
		})
	}}
	all, _, err := pages.ListWithAlloc(ctx, metav1.ListOptions{})
	return all, err
}

// Each visits every object of a kind through an uncached reader, with one page in memory at a time. empty gives the kind,
// and is not changed.
func Each[T client.Object](ctx context.Context, live client.Reader, empty client.ObjectList, visit func(T), options ...client.ListOption) error {
	for rest := ""; ; {
		page := empty.DeepCopyObject().(client.ObjectList)
		if err := live.List(ctx, page, append(slices.Clip(options), client.Limit(pageSize), client.Continue(rest))...); err != nil {
			return err
		}
		err := meta.EachListItem(page, func(item runtime.Object) error {
			visit(item.(T))
			return nil
		})
		if rest = page.GetContinue(); err != nil || rest == "" {
			return err
		}
	}
}

// StoredNodes lists nodes through an uncached reader. It trims each page as the cache does, or this would set the controller's peak memory.
func StoredNodes(ctx context.Context, live client.Reader, options ...client.ListOption) (all []*corev1.Node, err error) {
	err = Each(ctx, live, &corev1.NodeList{}, func(node *corev1.Node) {
		node.ManagedFields = nil
		TrimNode(node)
		all = append(all, node)
	}, options...)
	if err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	return all, nil
}
