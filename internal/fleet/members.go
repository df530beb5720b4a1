package fleet

import (
	"cmp"
	"slices"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/members"
)

// NextMember returns the child of a request on a database whose turn it is, or
// nil. The primary is looked up each time, since it may move while the request runs.
func NextMember(latest []*v1alpha1.NodeOperation, dbc *v1alpha1.DatabaseCluster) *v1alpha1.NodeOperation {
	unfinished := slices.DeleteFunc(slices.Clone(latest), func(child *v1alpha1.NodeOperation) bool {
		return child.Status.Phase.Finished() || child.Spec.Member == nil
	})
	if len(unfinished) == 0 {
		return nil
	}
	return slices.MinFunc(unfinished, func(a, b *v1alpha1.NodeOperation) int {
		return cmp.Or(lastness(a, dbc)-lastness(b, dbc), compareMembers(a.Spec.Type, a.Spec.Member.Name, b.Spec.Member.Name))
	})
}

// lastness puts the primary last, except where a StatefulSet dictates the order.
func lastness(child *v1alpha1.NodeOperation, dbc *v1alpha1.DatabaseCluster) int {
	if dbc != nil && child.Spec.Member.Name == dbc.Status.Primary && child.Spec.Type != v1alpha1.Decommission {
		return 1
	}
	return 0
}

func compareMembers(kind v1alpha1.OperationType, a, b string) int {
	rackA, ordinalA, _ := members.Split(a)
	rackB, ordinalB, _ := members.Split(b)
	if kind == v1alpha1.Join {
		return cmp.Compare(ordinalA, ordinalB)
	}
	return cmp.Or(cmp.Compare(rackA, rackB), cmp.Compare(ordinalB, ordinalA))
}
