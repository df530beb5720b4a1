package controllers

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"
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

// serverVersion asks at every call: a control plane is upgraded under a running controller.
func serverVersion(server rest.Interface) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		body, err := server.Get().AbsPath("/version").SetHeader("Accept", "application/json").DoRaw(ctx)
		if err != nil {
			return "", err
		}
		var info version.Info
		err = json.Unmarshal(body, &info)
		return info.GitVersion, err
	}
}
