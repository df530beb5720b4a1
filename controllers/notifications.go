package controllers

import (
	"context"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/nodeops-dev/nodeops/internal/notify"
)

// setUpNotifications gives each receiver a notifier of its own, so that a dead one holds up no other.
func setUpNotifications(manager ctrl.Manager, env environment, options Options, caughtUp func(context.Context) error) error {
	for _, receiver := range options.Notify.Receivers {
		for _, result := range notify.Results {
			// increase() cannot see the first step of a counter that starts at one.
			options.Metrics.Notified(receiver.Name(), string(result), 0)
		}
		if err := manager.Add(&notify.Notifier{
			Receiver: receiver, Cluster: options.Notify.Cluster,
			Informers: manager.GetCache(), CaughtUp: caughtUp, Live: env.live, Namespace: options.Namespace,
			Observe: func(result notify.Result) { options.Metrics.Notified(receiver.Name(), string(result), 1) },
		}); err != nil {
			return err
		}
	}
	return nil
}
