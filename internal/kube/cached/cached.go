// Package cached lists every node or operation without copying them. A client.Reader copies about a kilobyte of each
// into the list, even with UnsafeDisableDeepCopy, and with thousands those copies would set the controller's peak memory.
//
// Callers must not change the objects that they get. The slices are their own.
package cached

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

// sharingCache is a manager's cache whose informers' stores may be read directly.
type sharingCache struct {
	cache.Cache
	scheme *runtime.Scheme
}

// New is a manager's NewCache. This package lists any other reader in the ordinary way.
func New(config *rest.Config, options cache.Options) (cache.Cache, error) {
	inner, err := cache.New(config, options)
	return sharingCache{inner, options.Scheme}, err
}

// Nodes returns every node, in no order.
func Nodes(ctx context.Context, reader client.Reader) ([]*corev1.Node, error) {
	all, err := List[*corev1.Node](ctx, reader, &corev1.NodeList{})
	if err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	return all, nil
}

// Operations returns every operation, in no order.
func Operations(ctx context.Context, reader client.Reader) ([]*v1alpha1.NodeOperation, error) {
	all, err := List[*v1alpha1.NodeOperation](ctx, reader, &v1alpha1.NodeOperationList{})
	if err != nil {
		return nil, fmt.Errorf("list operations: %w", err)
	}
	return all, nil
}

// OperationsOf returns the operations that a request owns, in no order.
func OperationsOf(ctx context.Context, reader client.Reader, request types.UID) ([]*v1alpha1.NodeOperation, error) {
	all, err := Operations(ctx, reader)
	return slices.DeleteFunc(all, func(op *v1alpha1.NodeOperation) bool {
		owner := op.Request()
		return owner == nil || owner.UID != request
	}), err
}

// List returns every object of a list's kind, in no order. It may overwrite the list.
func List[T client.Object](ctx context.Context, reader client.Reader, list client.ObjectList) ([]T, error) {
	shared, isShared := reader.(sharingCache)
	if !isShared {
		if err := reader.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		items, err := meta.ExtractList(list)
		return lo.Map(items, func(item runtime.Object, _ int) T { return item.(T) }), err
	}
	kind, err := apiutil.GVKForObject(list, shared.scheme)
	if err != nil {
		return nil, err
	}
	kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	informer, err := shared.GetInformerForKind(ctx, kind)
	if err != nil {
		return nil, err
	}
	// That waits for the first list only once the cache has started. Until then the store would look empty.
	if !informer.HasSynced() {
		return nil, &cache.ErrCacheNotStarted{}
	}
	return lo.Map(informer.(toolscache.SharedInformer).GetStore().List(), func(item any, _ int) T { return item.(T) }), nil
}
