package admitter

import (
	"context"
	"fmt"
	"maps"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/controllers/internal/base"
	"github.com/nodeops-dev/nodeops/internal/kube/apiserver"
	"github.com/nodeops-dev/nodeops/internal/kube/cached"
	"github.com/nodeops-dev/nodeops/internal/kube/freshness"
)

// catchUp waits until the cache shows every change, made before the call, that admission depends on. A standby's cache is
// synced, but may be far behind the last leader's. It could lack a failure, a hold, or a request's operations.
func (a *Admitter) catchUp(ctx context.Context) error {
	for _, list := range []client.ObjectList{
		&v1alpha1.NodeOperationList{}, &v1alpha1.NodeOperationRequestList{}, &v1alpha1.NodeOperationGateList{}, &corev1.NodeList{}, &corev1.NamespaceList{},
	} {
		if err := a.catchUpOn(ctx, list); err != nil {
			return fmt.Errorf("wait for the cache of %T to catch up: %w", list, err)
		}
	}
	return nil
}

// catchUpOn waits for one kind, comparing object by object. A list's own resource version is that of the whole store,
// which the watch of a quiet kind would take minutes to reach.
func (a *Admitter) catchUpOn(ctx context.Context, list client.ObjectList) error {
	// awaited has the version that each object must reach in the cache. An empty one means that it must disappear.
	var awaited versions
	pauses := wait.Backoff{Duration: base.FirstBackoff, Factor: 2, Cap: time.Second, Steps: math.MaxInt}
	return pauses.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		seen, err := a.cachedVersions(ctx, list)
		if err != nil {
			return false, err
		}
		maps.DeleteFunc(awaited, seen.hasReached)
		if awaited != nil && len(awaited) == 0 {
			return true, nil
		}
		stored, err := a.storedVersions(ctx, list)
		if err != nil {
			return false, err
		}
		if awaited == nil {
			awaited = maps.Clone(stored)
			for uid := range seen {
				awaited[uid] = stored[uid]
			}
		}
		maps.DeleteFunc(awaited, func(uid types.UID, version string) bool {
			return seen.hasReached(uid, version) || (seen[uid] == "" && stored[uid] == "")
		})
		return len(awaited) == 0, nil
	})
}

// versions holds the resource version of each object.
type versions map[types.UID]string

func (v versions) add(object client.Object) { v[object.GetUID()] = object.GetResourceVersion() }

// hasReached reports whether the object is there, at the given version or a later one.
func (v versions) hasReached(uid types.UID, version string) bool {
	return v[uid] != "" && version != "" && !freshness.Newer(version, v[uid])
}

func (a *Admitter) storedVersions(ctx context.Context, of client.ObjectList) (versions, error) {
	kind, err := a.Live.GroupVersionKindFor(of)
	if err != nil {
		return nil, err
	}
	stored, list := versions{}, &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind)
	if _, namespaces := of.(*corev1.NamespaceList); namespaces {
		return stored, apiserver.Each(ctx, a.Live, list, stored.add, client.MatchingFields{"metadata.name": a.Controller.Namespace})
	}
	return stored, apiserver.Each(ctx, a.Live, list, stored.add)
}

func (a *Admitter) cachedVersions(ctx context.Context, of client.ObjectList) (versions, error) {
	objects, err := cached.List[client.Object](ctx, a.Cache, of)
	seen := make(versions, len(objects))
	for _, object := range objects {
		seen.add(object)
	}
	return seen, err
}
