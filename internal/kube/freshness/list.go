package freshness

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	// manyObjects is the number of objects from which a scan of them costs more than the rest of an operation.
	manyObjects = 500
	// catchUpTimeout is how long the cache of an idle API server gets to reach a resource version.
	catchUpTimeout = time.Second
	// busyFactor extends that timeout by a multiple of the time that the last request took. Otherwise
	// every list would time out on a busy server, and the scans would make it busier still.
	busyFactor = 4
)

// List makes a list with a selector, and misses no change that was made before the call.
// listOne must list the same collection with no selector and a limit of 1. listSelected must list with the selector
// and no limit, at the given resource version. It may be called twice, and the last call has the result.
//
// With an older etcd, the API server answers an ordinary consistent list by scanning every object, which makes a roll
// quadratic. So this reads the current resource version, and asks the server's cache for a list that is at least as new.
// That cache may get there only with the next change to such an object. If none comes, the cluster is quiet enough for a scan.
func List(ctx context.Context, listOne func() (metav1.ListInterface, error), listSelected func(ctx context.Context, version string) error) error {
	started := time.Now()
	first, err := listOne()
	if err != nil {
		return err
	}
	if ptr.Deref(first.GetRemainingItemCount(), 0) >= manyObjects {
		brief, cancel := context.WithTimeout(ctx, catchUpTimeout+busyFactor*time.Since(started))
		defer cancel()
		// With no limit, a resource version means "not older than".
		if listSelected(brief, first.GetResourceVersion()) == nil {
			return nil
		}
	}
	return listSelected(ctx, "")
}
