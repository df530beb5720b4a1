package admitter

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
	"github.com/nodeops-dev/nodeops/internal/rollout/admission"
)

// loadGrants reads the store, unless the grants are in memory. The store drops an operation once its writer has seen it
// end, so the cache must then catch up with the store.
func (a *Admitter) loadGrants(ctx context.Context) error {
	if a.grants != nil {
		return nil
	}
	loaded, err := a.store.load(ctx)
	if err == nil {
		err = a.catchUp(ctx)
	}
	if err == nil {
		a.grants = loaded
	}
	return err
}

// reviewGrants drops the grants of operations that have ended, and revokes those that are not being used.
func (a *Admitter) reviewGrants(ctx context.Context, cached map[types.UID]*v1alpha1.NodeOperation) error {
	refused := a.takeRefusedGrants(cached)
	// In order, so that a simulation's seed replays.
	for _, uid := range slices.Sorted(maps.Keys(a.grants)) {
		grant := a.grants[uid]
		stillValid, err := a.stillValid(ctx, grant, cached[uid], refused[uid])
		if err != nil {
			return err
		}
		if stillValid {
			continue
		}
		if grant.Node != "" && !a.cacheShowsHoldOf(ctx, cached[uid]) {
			// The operation may have left a hold that the cache has yet to show.
			node := &corev1.Node{}
			if err := a.Live.Get(ctx, client.ObjectKey{Name: grant.Node}, node); err == nil {
				a.newerNodes[grant.Node] = node
			} else if !apierrors.IsNotFound(err) {
				return fmt.Errorf("get node %s: %w", grant.Node, err)
			}
		}
		delete(a.grants, uid)
		delete(a.dequeued, uid)
	}
	return a.saveRevocations(ctx)
}

// cacheShowsHoldOf reports whether the operation has succeeded, and the cached node has its hold. That hold was its last write to the node.
func (a *Admitter) cacheShowsHoldOf(ctx context.Context, op *v1alpha1.NodeOperation) bool {
	var node corev1.Node
	if op == nil || op.Status.Phase != v1alpha1.PhaseSucceeded ||
		a.Cache.Get(ctx, client.ObjectKey{Name: string(op.Spec.Node)}, &node, client.UnsafeDisableDeepCopy) != nil {
		return false
	}
	hold, held := marks.HoldOf(&node)
	return held && hold.UID == op.UID
}

// saveRevocations writes the store after a grant was revoked for a pause or a failed write. Otherwise the next leader
// would start the operation, whatever the limits say by then.
func (a *Admitter) saveRevocations(ctx context.Context) error {
	if !a.storeHasRevokedGrant {
		return nil
	}
	err := a.store.save(ctx, a.grants, false)
	if a.storeHasRevokedGrant = false; err != nil {
		// The next pass reads the store again, and revokes the grant again.
		a.grants = nil
	}
	return err
}

// stillValid reports whether a grant is still in use. A slot is freed only when the cache shows the operation's end, so
// that the snapshot that reuses the slot includes a failure.
func (a *Admitter) stillValid(ctx context.Context, grant *admission.Operation, cached *v1alpha1.NodeOperation, refused bool) (bool, error) {
	if cached != nil && (cached.Status.Phase.Finished() || cached.Status.Yields > grant.Yields) {
		return false, nil
	}
	if cached != nil && !refused && !pausedBeforeStart(cached) && (!cached.Spec.Queued || a.dequeued[grant.UID]) {
		return true, nil
	}
	// Unpublish the grant before the live read, so that the operation cannot start between the two. A step that has seen the
	// grant works on the copy read here, which keeps it waiting, or on an older one, which cannot be saved.
	a.mu.Lock()
	delete(a.published, grant.UID)
	a.mu.Unlock()
	op := &v1alpha1.NodeOperation{}
	if err := a.Live.Get(ctx, client.ObjectKey{Name: grant.Name}, op); client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("get operation %s: %w", grant.Name, err)
	}
	// An operation that has not begun can lose its grant. It is decided again later, when its window may have closed.
	switch {
	case op.UID != grant.UID:
		return false, nil
	case !op.Status.Phase.Queued():
		return true, nil
	case op.Spec.Queued:
		// A write to dequeue it that has failed may still be applied later.
		if _, tried := a.dequeued[grant.UID]; tried {
			a.storeHasRevokedGrant = true
		}
		return false, nil
	case op.Spec.Paused || refused:
		a.storeHasRevokedGrant = true
		return false, nil
	}
	return true, nil
}

func pausedBeforeStart(op *v1alpha1.NodeOperation) bool {
	return op.Spec.Paused && op.Status.Phase.Queued()
}

// ConfigMapName is the ConfigMap, in the controller's namespace, that stores the grants.
const ConfigMapName = "nodeops-locks"

// grants are the operations that have been admitted.
type grants map[types.UID]*admission.Operation

// grantStore keeps every grant in one ConfigMap. Each decision is a compare-and-swap on that object, so two decisions can
// never start from the same grants, even with a stale cache or a late write by a former leader.
//
// The ConfigMap may list operations that have ended. They are dropped with the next grant, which saves a write.
type grantStore struct {
	live      client.Client
	namespace string
	// version is the ConfigMap's resource version. It is empty until the ConfigMap exists.
	version string
	// loaded is the data that load found, until the next save.
	loaded map[string]string
}

func (l *grantStore) load(ctx context.Context) (grants, error) {
	var stored corev1.ConfigMap
	if err := l.live.Get(ctx, client.ObjectKey{Namespace: l.namespace, Name: ConfigMapName}, &stored); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("read the locks: %w", err)
	}
	loaded := grants{}
	for uid, encoded := range stored.Data {
		// Skip an entry that does not parse. A started operation has its locks in its own status too.
		grant := &admission.Operation{UID: types.UID(uid)}
		if json.Unmarshal([]byte(encoded), grant) == nil && grant.Name != "" {
			loaded[grant.UID] = grant
		}
	}
	l.version, l.loaded = stored.ResourceVersion, stored.Data
	return loaded, nil
}

// save writes the grants. With onlyIfNew it skips the write if load has just found them all: the last leader saved them
// and crashed before it could use them. A controller in a crash loop that saved them again might never get further.
func (l *grantStore) save(ctx context.Context, all grants, onlyIfNew bool) (err error) {
	data, anyNew := make(map[string]string, len(all)), false
	for uid, grant := range all {
		encoded, err := json.Marshal(grant)
		if err != nil {
			return err
		}
		data[string(uid)] = string(encoded)
		anyNew = anyNew || l.loaded[string(uid)] != string(encoded)
	}
	if l.loaded = nil; onlyIfNew && !anyNew {
		return nil
	}
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: l.namespace, Name: ConfigMapName, ResourceVersion: l.version}, Data: data}
	if l.version == "" {
		err = l.live.Create(ctx, stored)
	} else {
		err = l.live.Update(ctx, stored)
	}
	if err != nil {
		return fmt.Errorf("save the locks in ConfigMap %s/%s: %w", l.namespace, ConfigMapName, err)
	}
	l.version = stored.ResourceVersion
	return nil
}
