package members

import (
	"context"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
)

const snapshotTagPrefix = "nodeops-"

// SnapshotTag returns the tag of the snapshots that an operation takes.
func SnapshotTag(operation types.UID) string { return snapshotTagPrefix + string(operation) }

// KeepSnapshots lists, on the DatabaseCluster, a snapshot that each of the members keeps until the whole upgrade has succeeded.
// It then does the work of DeleteSpentSnapshots. Both are one patch, so that a repeated call does not list what it has deleted.
func (c *Cluster) KeepSnapshots(ctx context.Context, tag string, upgraded ...*Member) error {
	return edit(ctx, c, c.DatabaseCluster, func() {
		for _, m := range upgraded {
			key := v1alpha1.SnapshotAnnotationPrefix + m.Name
			if tags := strings.Fields(c.Annotations[key]); !slices.Contains(tags, tag) {
				metav1.SetMetaDataAnnotation(&c.ObjectMeta, key, strings.Join(append(tags, tag), " "))
			}
		}
		c.deleteSpentSnapshots(ctx)
	})
}

// DeleteSpentSnapshots deletes the snapshots that KeepSnapshots listed, if the whole upgrade has succeeded.
// The cluster must have been observed. A member that fails to delete one stays listed, for a later call.
func (c *Cluster) DeleteSpentSnapshots(ctx context.Context) error {
	if len(c.snapshotKeys()) == 0 || !c.upgradeSucceeded() {
		return nil
	}
	// The DatabaseCluster may be from a cache, and lack the hold of an operation that has just failed.
	stored := &v1alpha1.DatabaseCluster{}
	if err := c.live.Get(ctx, c.key(c.Name), stored); err != nil || !maps.Equal(stored.Annotations, c.Annotations) {
		return c.explain("read DatabaseCluster "+c.Name, client.IgnoreNotFound(err))
	}
	return edit(ctx, c, c.DatabaseCluster, func() { c.deleteSpentSnapshots(ctx) })
}

// deleteSpentSnapshots removes the annotations of the snapshots that it deletes. The caller saves that.
func (c *Cluster) deleteSpentSnapshots(ctx context.Context) {
	snapshotter, can := c.DB.(database.Snapshotter)
	if !can || !c.upgradeSucceeded() {
		return
	}
	for _, key := range c.snapshotKeys() {
		m := c.Member(strings.TrimPrefix(key, v1alpha1.SnapshotAnnotationPrefix))
		failed := m != nil && slices.ContainsFunc(strings.Fields(c.Annotations[key]), func(tag string) bool {
			// The annotation may have been edited, and must never lead to the deletion of a backup.
			return strings.HasPrefix(tag, snapshotTagPrefix) && snapshotter.DeleteSnapshot(ctx, m.Member, tag) != nil
		})
		if !failed {
			delete(c.Annotations, key)
		}
	}
}

func (c *Cluster) snapshotKeys() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Annotations)), func(key string) bool { return !strings.HasPrefix(key, v1alpha1.SnapshotAnnotationPrefix) })
}

// upgradeSucceeded reports whether the members of all racks serve with one version, and no failure is left to look into.
func (c *Cluster) upgradeSucceeded() bool {
	if c.HealthyWithout() != nil || len(FailedHolds(c.DatabaseCluster)) > 0 {
		return false
	}
	return !slices.ContainsFunc(c.Members, func(m *Member) bool {
		pending := metav1.HasAnnotation(c.ObjectMeta, v1alpha1.PendingChecksAnnotationPrefix+m.Name)
		return pending || !m.Updated() || m.Version != c.Members[0].Version
	})
}
