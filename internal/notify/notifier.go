package notify

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
)

const (
	callTimeout = 10 * time.Second
	// stopGrace lets a message in flight be recorded, yet hardly keeps the next leader waiting.
	stopGrace    = 2 * time.Second
	firstBackoff = time.Second
	maxBackoff   = time.Minute
	// maxAttempts makes a lone message outlast a quarter of an hour's outage.
	maxAttempts = 22
)

// Result is what became of one try at sending.
type Result string

// The results.
const (
	Sent      Result = "sent"
	Throttled Result = "throttled"
	// Failed is tried again.
	Failed Result = "failed"
	// Dropped was refused, failed too often, or found the queue full.
	Dropped Result = "dropped"
)

// Results lists every result.
var Results = []Result{Sent, Throttled, Failed, Dropped}

// Notifier keeps one receiver informed. A manager runs it only while it leads.
type Notifier struct {
	Receiver Receiver
	// Cluster is put in every notice. It may be empty.
	Cluster   string
	Informers cache.Informers
	// CaughtUp returns once the informers show all that the last leader saw.
	CaughtUp func(context.Context) error
	// Live and Namespace keep the journal.
	Live      client.Client
	Namespace string
	Observe   func(Result)
}

// Start implements manager.Runnable. No trouble with a receiver or the journal ends it, or the controller would stop too.
func (n *Notifier) Start(ctx context.Context) error {
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithName("notify").WithValues("receiver", n.Receiver.Name()))
	j := journal{live: n.Live, key: client.ObjectKey{Namespace: n.Namespace, Name: "nodeops-notified-" + n.Receiver.Name()}}
	entries, err := j.load(ctx)
	for failures := 1; err != nil; failures++ {
		if ctx.Err() != nil {
			return nil
		}
		n.Observe(Failed)
		log.FromContext(ctx).Error(err, "no notification is sent until the journal can be read")
		sleep(ctx, backoff(failures), nil)
		entries, err = j.load(ctx)
	}
	// A standby's cache may still show as running what the last leader has told the end of.
	if err := n.CaughtUp(ctx); err != nil {
		return unlessStopping(ctx, err)
	}
	d := newDesk(entries, func() { n.Observe(Dropped) })
	if err := n.subscribe(ctx, d); err != nil {
		return unlessStopping(ctx, err)
	}
	n.serve(ctx, d, j)
	return nil
}

func unlessStopping(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (n *Notifier) subscribe(ctx context.Context, d *desk) error {
	var synced []toolscache.InformerSynced
	for _, kind := range []client.Object{&v1alpha1.NodeOperation{}, &v1alpha1.NodeOperationRequest{}} {
		informer, err := n.Informers.GetInformer(ctx, kind)
		if err != nil {
			return err
		}
		registration, err := informer.AddEventHandler(d)
		if err != nil {
			return err
		}
		synced = append(synced, registration.HasSynced)
	}
	if !toolscache.WaitForCacheSync(ctx.Done(), synced...) {
		return ctx.Err()
	}
	d.synced()
	return nil
}

func (n *Notifier) serve(ctx context.Context, d *desk, j journal) {
	work, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() { sleep(work, stopGrace, nil); abandon() })()

	// A receiver that fails one message will fail the next, so the back-off is for all.
	failures := 0
	for ctx.Err() == nil {
		l, later := d.next(time.Now())
		var pause time.Duration
		if l != nil {
			pause, failures = n.deliver(work, d, l, failures)
		}
		if err := d.flush(func(entries map[types.UID]told) error {
			ctx, cancel := context.WithTimeout(work, callTimeout)
			defer cancel()
			return j.save(ctx, entries)
		}); err != nil {
			log.FromContext(ctx).Error(err, "a restart now would repeat notifications")
			later = fsm.Earliest(later, time.Now().Add(maxBackoff))
		}
		switch {
		case l != nil:
			sleep(ctx, pause, nil)
		case later.IsZero():
			sleep(ctx, time.Hour, d.wake)
		default:
			sleep(ctx, time.Until(later), d.wake)
		}
	}
}

// deliver makes one attempt. It returns how long to leave the receiver alone, and its failures in a row.
func (n *Notifier) deliver(ctx context.Context, d *desk, l *letter, failures int) (time.Duration, int) {
	l.Cluster = n.Cluster
	l.Summary = l.summarize()
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	thread, err := n.Receiver.Send(call, l.Notice, l.told.Thread)
	if err == nil {
		l.told.Thread = thread
		d.settle(l)
		n.Observe(Sent)
		return n.Receiver.Pace(), 0
	}
	logger := log.FromContext(ctx).WithValues("event", l.Event, "subject", l.Subject.Name)
	failures++
	if throttle, is := errors.AsType[throttle](err); is {
		n.Observe(Throttled)
		return max(throttle.wait, backoff(failures)), failures
	}
	if _, refused := errors.AsType[refusal](err); refused {
		failures = 0
	} else if d.fail(l) < maxAttempts {
		n.Observe(Failed)
		logger.Info("retrying a notification", "error", err.Error())
		return backoff(failures), failures
	}
	d.settle(l)
	n.Observe(Dropped)
	logger.Error(err, "dropped a notification")
	return backoff(failures), failures
}

func backoff(failures int) time.Duration {
	return min(firstBackoff<<min(max(failures-1, 0), 16), maxBackoff)
}

func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
}
