package cached

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

// oneInformer is a cache that has a single informer, for the kind Node.
type oneInformer struct {
	cache.Cache
	informer stubInformer
}

func (c oneInformer) GetInformerForKind(_ context.Context, kind schema.GroupVersionKind, _ ...cache.InformerGetOption) (cache.Informer, error) {
	if kind != corev1.SchemeGroupVersion.WithKind("Node") {
		return nil, errors.New("no informer for " + kind.String())
	}
	return c.informer, nil
}

type stubInformer struct {
	toolscache.SharedIndexInformer
	synced bool
}

func (i stubInformer) HasSynced() bool { return i.synced }

func cacheOf(t *testing.T, node *corev1.Node, synced bool) sharingCache {
	t.Helper()
	scheme, informer := runtime.NewScheme(), toolscache.NewSharedIndexInformer(nil, node, 0, nil)
	if err := errors.Join(corev1.AddToScheme(scheme), informer.GetStore().Add(node)); err != nil {
		t.Fatal(err)
	}
	return sharingCache{oneInformer{informer: stubInformer{informer, synced}}, scheme}
}

func TestNodesAreSharedWithTheCache(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	if all, err := Nodes(t.Context(), cacheOf(t, node, true)); err != nil || len(all) != 1 || all[0] != node {
		t.Errorf("got %v (%v), want the cache's own pointer", all, err)
	}
}

// A partial list would make nodes seem deleted.
func TestACacheThatHasNotSyncedIsAnError(t *testing.T) {
	all, err := Nodes(t.Context(), cacheOf(t, &corev1.Node{}, false))
	if _, is := errors.AsType[*cache.ErrCacheNotStarted](err); !is {
		t.Errorf("got %v (%v)", all, err)
	}
}
