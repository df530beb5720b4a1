package podwatch

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeops-dev/nodeops/internal/kube/freshness"
)

// listCurrent lists the node's pods, and misses no change that was made before the call.
func (w *Watcher) listCurrent(ctx context.Context, node string) (pods []*corev1.Pod, version string, err error) {
	err = freshness.List(ctx, func() (metav1.ListInterface, error) {
		first, err := w.pods.List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return nil, fmt.Errorf("list pods on %s: %w", node, err)
		}
		return first, nil
	}, func(ctx context.Context, notOlderThan string) (err error) {
		pods, version, err = w.list(ctx, node, notOlderThan)
		return err
	})
	return pods, version, err
}
