package request

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
)

func (h *handlers) cancel(ctx context.Context, r *Request) (fsm.Outcome, error) {
	progress, err := h.summarize(ctx, r)
	if err != nil {
		return fsm.Outcome{}, err
	}
	var unfinished, uncancelled []*v1alpha1.NodeOperation
	for _, child := range r.Children {
		// When the request is deleted, the garbage collector takes the queued ones for less.
		if child.Status.Phase.Finished() || (child.Spec.Queued && r.Object.DeletionTimestamp != nil) {
			continue
		}
		unfinished = append(unfinished, child)
		switch {
		case child.Spec.Cancel:
		case child.Spec.Queued:
			uncancelled = append(uncancelled, child)
		default:
			uncancelled = append([]*v1alpha1.NodeOperation{child}, uncancelled...)
		}
	}
	if len(unfinished) > 0 {
		waiting := report(v1alpha1.ReasonCancelled, "waiting for its operations to end; %s", r.counts())
		waiting.Progress = progress
		return fsm.Wait(waiting), each(ctx, h.Parallelism, uncancelled[:min(len(uncancelled), batch)], h.cancelChild)
	}
	cause := r.Object.Status.Cause
	if fsm.Event(cause.Event) == fsm.Cancelled {
		return fsm.Fire(withdrawn, fsm.Report{Reason: string(cause.Reason), Message: r.counts(), Progress: progress}), nil
	}
	return fail(cause.Reason, "%s", cause.Message), nil
}

func (h *handlers) cancelChild(ctx context.Context, child *v1alpha1.NodeOperation) error {
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"cancel":true}}`))
	if err := h.Live.Patch(ctx, child.DeepCopy(), patch); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("cancel operation %s: %w", child.Name, err)
	}
	return nil
}
