package base_test

import (
	"testing"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nodeops-dev/nodeops/controllers/internal/base"
)

func TestAWakeBeforeTheStartIsKept(t *testing.T) {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	defer queue.ShutDown()
	var waker base.Waker
	waker.Wake("now")
	waker.WakeAfter(client.ObjectKey{Name: "now"}, time.Hour)
	waker.WakeAfter(client.ObjectKey{Name: "later"}, time.Hour)
	if err := waker.Start(t.Context(), queue); err != nil {
		t.Fatal(err)
	}
	if queue.Len() != 1 {
		t.Fatalf("%d objects are due, want 1", queue.Len())
	}
	if due, _ := queue.Get(); due.Name != "now" {
		t.Errorf("%s is due, want now", due.Name)
	}
}
