package members

import (
	"context"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
)

// FailedHolds returns the holds on a database's members, by the members' names.
// They are stored on the DatabaseCluster, since they must outlive a pod.
func FailedHolds(cluster *v1alpha1.DatabaseCluster) map[string]marks.Hold {
	holds := map[string]marks.Hold{}
	for key, value := range cluster.Annotations {
		if member, ok := strings.CutPrefix(key, v1alpha1.MemberHoldPrefix); ok {
			holds[member], _ = marks.HoldOf(&metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.HoldAnnotation: value}})
		}
	}
	return holds
}

// HeldPeer returns the first Failed hold on a member other than the given ones, or nil.
func HeldPeer(cluster *v1alpha1.DatabaseCluster, own ...string) *database.Problem {
	holds := FailedHolds(cluster)
	for _, member := range slices.Sorted(maps.Keys(holds)) {
		if !slices.Contains(own, member) {
			if problem := UnverifiedHold(cluster, member); problem != nil {
				return problem
			}
			problem := database.Wait(v1alpha1.ReasonMemberHeld, "%s has a Failed hold, because operation %s failed on it; retry that operation, or Join the member", member, holds[member].Operation)
			problem.Member = member
			return problem
		}
	}
	return nil
}

// UnverifiedHold returns the problem of an old primary that is held because its switchover could not be verified, or nil.
func UnverifiedHold(cluster *v1alpha1.DatabaseCluster, member string) *database.Problem {
	hold := FailedHolds(cluster)[member]
	if hold.Reason != string(v1alpha1.ReasonSwitchoverUnverified) {
		return nil
	}
	problem := database.Wait(v1alpha1.ReasonSwitchoverUnverified,
		"%s may have the only copy of some writes, because the switchover of operation %s could not be verified; keep its volume, and Join it to check", member, hold.Operation)
	problem.Member = member
	return problem
}

// SetFailedHold puts a hold on a member, or with nil releases it. The hold of an unverified
// switchover replaces any other, even one of the same operation, and is never replaced itself.
func SetFailedHold(ctx context.Context, live client.Client, key client.ObjectKey, member string, hold *marks.Hold) error {
	return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		c := &Cluster{DatabaseCluster: &v1alpha1.DatabaseCluster{}, live: live}
		if err := live.Get(ctx, key, c.DatabaseCluster); err != nil {
			return err
		}
		return edit(ctx, c, c.DatabaseCluster, func() {
			switch {
			case hold == nil:
				delete(c.Annotations, v1alpha1.MemberHoldPrefix+member)
			case UnverifiedHold(c.DatabaseCluster, member) != nil:
			case hold.Reason == string(v1alpha1.ReasonSwitchoverUnverified), FailedHolds(c.DatabaseCluster)[member].UID != hold.UID:
				metav1.SetMetaDataAnnotation(&c.ObjectMeta, v1alpha1.MemberHoldPrefix+member, hold.Encode())
			}
		})
	}))
}

// HoldDrained puts a hold on the member's pod. It goes when the pod does.
func (m *Member) HoldDrained(ctx context.Context, hold marks.Hold) error {
	return edit(ctx, m.Rack.cluster, m.Pod, func() {
		if _, held := marks.HoldOf(m.Pod); !held {
			metav1.SetMetaDataAnnotation(&m.Pod.ObjectMeta, v1alpha1.HoldAnnotation, hold.Encode())
		}
	})
}
