// Command nodeops is the controller. With the argument reboot-reporter, it instead runs on a node and reports when that
// needs a reboot.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"runtime/debug"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/nodeops-dev/nodeops/controllers"
	"github.com/nodeops-dev/nodeops/internal/buildinfo"
	"github.com/nodeops-dev/nodeops/internal/text"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == rebootReporterCommand {
		exit(reportReboots(ctrl.SetupSignalHandler(), os.Args[2:]))
		return
	}
	settings := newSettings(flag.CommandLine)
	flag.Parse()
	if settings.version {
		fmt.Println(buildinfo.Version())
		return
	}
	// Nearly all of the heap is long-lived caches, so letting it double between collections would waste memory.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(30)
	}
	log := zap.New(zap.UseFlagOptions(&settings.zap))
	ctrl.SetLogger(log)
	klog.SetLogger(log)
	exit(run(ctrl.SetupSignalHandler(), settings))
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "nodeops:", text.Line(err.Error(), 2000))
		os.Exit(1)
	}
}

func run(ctx context.Context, settings *settings) error {
	if err := settings.check(flag.Args()); err != nil {
		return err
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		return fmt.Errorf("no usable kubeconfig; pass --kubeconfig or set KUBECONFIG: %w", err)
	}
	options, err := settings.controllerOptions(ctx, config)
	if err != nil {
		return err
	}
	if err := controllers.Preflight(ctx, config, settings.namespace, settings.leaderElect); err != nil {
		return err
	}
	installation, err := claimCluster(ctx, config, settings.namespace)
	if err != nil {
		return err
	}
	// Start answering challenges now, on a standby too. One may come while the caches are still filling.
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return installation.Defend(ctx) })
	group.Go(func() error { return manage(ctx, config, settings, options) })
	return group.Wait()
}

// manage runs the controllers until the context ends.
func manage(ctx context.Context, config *rest.Config, settings *settings, options controllers.Options) error {
	manager, err := controllers.NewManager(ctx, config, settings.managerOptions(), options)
	if err != nil {
		return err
	}
	if err := errors.Join(
		ctrlmetrics.Registry.Register(options.Metrics),
		manager.AddHealthzCheck("ping", healthz.Ping),
		manager.AddReadyzCheck("caches", cachesSynced(manager)),
	); err != nil {
		return err
	}
	ctrl.Log.Info("starting", "version", buildinfo.Version(), "server", config.Host, "provider", settings.provider)
	return manager.Start(ctx)
}

func cachesSynced(manager ctrl.Manager) healthz.Checker {
	return func(request *http.Request) error {
		ctx, cancel := context.WithTimeout(request.Context(), 500*time.Millisecond)
		defer cancel()
		if !manager.GetCache().WaitForCacheSync(ctx) {
			return errors.New("the caches have not synced")
		}
		return nil
	}
}
