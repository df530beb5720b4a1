package controllers

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/internal/marks"
)

// environment is what every reconciler works with.
type environment struct {
	// cache may lag. live reads through no cache, and makes every write.
	cache  client.Reader
	live   client.Client
	clock  clock.PassiveClock
	events events.EventRecorder
	// controller is the controller's namespace and pod.
	controller types.NamespacedName
}

// frozen reports whether the controller's namespace says to stop everything.
func (e environment) frozen(ctx context.Context) (bool, error) {
	var namespace corev1.Namespace
	if err := e.cache.Get(ctx, client.ObjectKey{Name: e.controller.Namespace}, &namespace, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("get namespace %s: %w", e.controller.Namespace, err)
	}
	return marks.Frozen(&namespace), nil
}
