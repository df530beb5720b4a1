// Package controllers sets up the nodeops controllers on a controller-runtime manager.
// The reconcilers themselves are in the packages under internal/.
package controllers

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/controllers/internal/admitter"
	"github.com/nodeops-dev/nodeops/controllers/internal/base"
	"github.com/nodeops-dev/nodeops/controllers/internal/database"
	"github.com/nodeops-dev/nodeops/controllers/internal/gate"
	"github.com/nodeops-dev/nodeops/controllers/internal/janitor"
	"github.com/nodeops-dev/nodeops/controllers/internal/operation"
	"github.com/nodeops-dev/nodeops/controllers/internal/policy"
	"github.com/nodeops-dev/nodeops/controllers/internal/request"
	"github.com/nodeops-dev/nodeops/internal/kube/apiserver"
	"github.com/nodeops-dev/nodeops/internal/kube/cached"
	"github.com/nodeops-dev/nodeops/internal/kube/index"
	"github.com/nodeops-dev/nodeops/internal/kube/lease"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
	"github.com/nodeops-dev/nodeops/internal/node/podwatch"
	"github.com/nodeops-dev/nodeops/internal/notify"
	"github.com/nodeops-dev/nodeops/internal/rollout/admission"
	"github.com/nodeops-dev/nodeops/phases"
	requestphases "github.com/nodeops-dev/nodeops/phases/request"
)

// NewManager returns a manager that runs every controller. It sets the scheme and the cache of
// managerOptions, and with leader election its BaseContext. The context must last as long as the manager.
func NewManager(ctx context.Context, config *rest.Config, managerOptions ctrl.Options, options Options) (ctrl.Manager, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	managerOptions.Scheme = runtime.NewScheme()
	schemes := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, v1alpha1.AddToScheme)
	if err := schemes.AddToScheme(managerOptions.Scheme); err != nil {
		return nil, err
	}
	managerOptions.Cache, managerOptions.NewCache = apiserver.CacheOptions(options.Namespace), cached.New
	if managerOptions.LeaderElection {
		config = rest.CopyConfig(config)
		fence := &lease.Fence{Clock: clock.RealClock{}}
		config.Wrap(fence.Wrap)
		managerOptions.BaseContext = func() context.Context { return lease.With(context.Background(), fence.Held) }
	}
	manager, err := ctrl.NewManager(config, managerOptions)
	if err != nil {
		return nil, err
	}
	// Start the informers here, so that a standby replica has full caches and can serve metrics.
	for object := range managerOptions.Cache.ByObject {
		if _, err := manager.GetCache().GetInformer(ctx, object); err != nil {
			return nil, fmt.Errorf("cache %T: %w", object, err)
		}
	}
	for _, i := range index.All() {
		if err := manager.GetFieldIndexer().IndexField(ctx, i.Object, i.Name, i.Keys); err != nil {
			return nil, fmt.Errorf("index %T by %s: %w", i.Object, i.Name, err)
		}
	}
	connection, err := apiserver.Connect(ctx, manager)
	if err != nil {
		return nil, err
	}
	return manager, SetUp(ctx, manager, connection, options)
}

// SetUp adds every controller to a manager that NewManager did not make. It exists for the simulation, and is not part of
// the public API: other modules cannot import the Connection type.
func SetUp(ctx context.Context, manager ctrl.Manager, connection apiserver.Connection, options Options) error {
	env := base.Env{
		Cache: manager.GetCache(), Live: client.WithFieldOwner(connection.Live, marks.FieldManager),
		Clock: connection.Clock, Events: connection.Events, Refusals: lru.New(1024),
		Checks:     connection.Checks(options.Prometheus),
		Controller: types.NamespacedName{Namespace: options.Namespace, Name: options.PodName},
	}
	operationWaker, requestWaker := &base.Waker{}, &base.Waker{}
	pods := podwatch.New(ctx, connection.Pods, operationWaker.Wake)
	admit := admitter.New(env, admission.Limits{MaxActive: options.MaxActiveOperations, MaxUnavailable: options.MaxUnavailable},
		pods.ListCached, operationWaker.Wake, requestWaker.WakeSoon)
	admit.Gates = gate.New(ctx, env, connection.Pods, admit.Wake, operationWaker.Wake)

	return errors.Join(
		operation.SetUp(ctx, manager, env, connection, operation.Options{
			Drivers: phases.Deps{
				Provider: options.Provider, Databases: options.Databases,
				HTTP: options.HTTP, Prometheus: options.Prometheus, Checks: env.Checks.NewChecker(operationWaker.Wake),
			},
			Admitter: admit, Pods: pods, Waker: operationWaker, Metrics: options.Metrics, MaxActiveOperations: options.MaxActiveOperations,
		}),
		request.SetUp(manager, env, requestphases.Deps{ServerVersion: connection.ServerVersion, Prometheus: options.Prometheus}, admit, requestWaker),
		janitor.SetUp(manager, env, options.Provider),
		database.SetUp(ctx, manager, env, connection, options.Databases, operationWaker.Wake),
		setUpNotifications(manager, env.Live, options, admit.AwaitFirstDecision),
		policy.SetUp(manager, env, connection, options.Provider, admit.AwaitFirstDecision),
		admit.Gates.SetUp(manager),
		admit.SetUp(manager),
	)
}

// setUpNotifications gives each receiver its own notifier, so that one that is down does not delay the others.
func setUpNotifications(manager ctrl.Manager, live client.Client, options Options, caughtUp func(context.Context) error) error {
	for _, receiver := range options.Notify.Receivers {
		for _, result := range notify.Results {
			// Start each counter at zero, or increase() would miss its first step.
			options.Metrics.Notified(receiver.Name(), string(result), 0)
		}
		if err := manager.Add(&notify.Notifier{
			Receiver: receiver, Cluster: options.Notify.Cluster,
			Informers: manager.GetCache(), WaitForFreshCache: caughtUp, Client: live, Namespace: options.Namespace,
			Observe: func(result notify.Result) { options.Metrics.Notified(receiver.Name(), string(result), 1) },
		}); err != nil {
			return err
		}
	}
	return nil
}
