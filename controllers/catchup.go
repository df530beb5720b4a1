package controllers

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/freshness"
)

// catchUp returns once the cache shows all that admission depends on, and that
// happened before the call. A standby's cache is synced, but may be far behind
// the last leader's: it could lack a failure, a hold, or a request's operations.
func (e environment) catchUp(ctx context.Context) error {
	for _, kind := range []struct {
		list    client.ObjectList
		options []client.ListOption
	}{
		{list: &v1alpha1.NodeOperationList{}},
		{list: &v1alpha1.NodeOperationRequestList{}},
		{list: &corev1.NodeList{}},
		{&corev1.NamespaceList{}, []client.ListOption{client.MatchingFields{"metadata.name": e.controller.Namespace}}},
	} {
		if err := e.catchUpOn(ctx, kind.list, kind.options); err != nil {
			return fmt.Errorf("wait for the cache of %T to catch up: %w", kind.list, err)
		}
	}
	return nil
}

// catchUpOn compares object by object. A list's own version is the whole
// store's, which the watch of a quiet kind would take minutes to reach.
func (e environment) catchUpOn(ctx context.Context, list client.ObjectList, options []client.ListOption) error {
	kind, err := e.live.GroupVersionKindFor(list)
	if err != nil {
		return err
	}
	// owed has the version that each object must reach, or none if it must go.
	var owed versions
	for pause := firstBackoff; ; pause = min(2*pause, time.Second) {
		cached := versions{}
		if err := cached.read(ctx, e.cache, list, client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
		stored, err := e.storedVersions(ctx, kind, options)
		if err != nil {
			return err
		}
		if owed == nil {
			owed = maps.Clone(stored)
			for uid := range cached {
				owed[uid] = stored[uid]
			}
		}
		maps.DeleteFunc(owed, func(uid types.UID, version string) bool {
			if cached[uid] == "" {
				return stored[uid] == ""
			}
			return version != "" && !freshness.Newer(version, cached[uid])
		})
		if len(owed) == 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// versions holds the resource version of each object.
type versions map[types.UID]string

func (e environment) storedVersions(ctx context.Context, kind schema.GroupVersionKind, options []client.ListOption) (versions, error) {
	stored, rest := versions{}, ""
	for {
		page := &metav1.PartialObjectMetadataList{}
		page.SetGroupVersionKind(kind)
		err := stored.read(ctx, e.live, page, append(slices.Clip(options), client.Limit(pageSize), client.Continue(rest))...)
		if rest = page.Continue; err != nil || rest == "" {
			return stored, err
		}
	}
}

func (v versions) read(ctx context.Context, reader client.Reader, list client.ObjectList, options ...client.ListOption) error {
	if err := reader.List(ctx, list, options...); err != nil {
		return err
	}
	return meta.EachListItem(list, func(item runtime.Object) error {
		object := item.(client.Object)
		v[object.GetUID()] = object.GetResourceVersion()
		return nil
	})
}
