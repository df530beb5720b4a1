package job

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/internal/kube/freshness"
)

// list fills an empty list with the current Jobs or pods that have the labels. It avoids a scan of the
// namespace, where a roll leaves a finished Job and pod for every node.
func (r *Runner) list(ctx context.Context, list client.ObjectList, selector client.MatchingLabels) error {
	namespace := client.InNamespace(r.Namespace)
	return freshness.List(ctx, func() (metav1.ListInterface, error) {
		first := list.DeepCopyObject().(client.ObjectList)
		return first, r.Client.List(ctx, first, namespace, client.Limit(1))
	}, func(ctx context.Context, version string) error {
		return r.Client.List(ctx, list, namespace, selector, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: version}})
	})
}
