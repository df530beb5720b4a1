package request

import (
	"context"

	"github.com/samber/lo"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
)

// CreateSuccessors queues again the targets whose operations have released their replacements, unless the cluster is frozen. It never waits.
func (h *Handlers) CreateSuccessors(ctx context.Context, r *Request) (fsm.Outcome, error) {
	released := lo.Filter(r.Children, func(child *v1alpha1.NodeOperation, _ int) bool { return fleet.NeedsSuccessor(child) && !r.Frozen })
	return done, writeBatch(ctx, h.Parallelism, released, func(ctx context.Context, child *v1alpha1.NodeOperation) error {
		return h.createChild(ctx, r, fleet.Successor(r.Object, child))
	})
}
