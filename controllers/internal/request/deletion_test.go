package request

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/controllers/internal/controllertest"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
	requestphases "github.com/nodeops-dev/nodeops/phases/request"
)

func TestADeletedRequestCancelsAnOperationThatWasBeingDequeued(t *testing.T) {
	request := &v1alpha1.NodeOperationRequest{ObjectMeta: metav1.ObjectMeta{Name: "roll", UID: "roll", Finalizers: []string{v1alpha1.Finalizer}}}
	request.Status.Phase, request.Status.Total = v1alpha1.PhaseRunning, 1
	child := fleet.NewChild(request, fleet.Target{Node: "a"}, 0)
	env := controllertest.NewEnv(t, request, child)
	controllertest.Must(t, env.Live.Delete(t.Context(), request))
	table, err := requestphases.NewTable(requestphases.Deps{Cache: env.Cache, Live: env.Live, Parallelism: 1})
	controllertest.Must(t, err)

	r := newTestReconciler(env, table, healthyRequests{})
	r.awaitDequeue = func(ctx context.Context) error {
		return env.Live.Patch(ctx, child, client.RawPatch(client.Merge.Type(), []byte(`{"spec":{"queued":false}}`)))
	}
	_, err = r.loop().Reconcile(t.Context(), ctrl.Request{NamespacedName: client.ObjectKeyFromObject(request)})
	controllertest.Must(t, err)

	controllertest.Must(t, env.Live.Get(t.Context(), client.ObjectKeyFromObject(request), request))
	controllertest.Must(t, env.Live.Get(t.Context(), client.ObjectKeyFromObject(child), child))
	if request.Status.Phase != v1alpha1.PhaseCancelling || !child.Spec.Cancel {
		t.Errorf("the request is %s, and its operation has cancel=%t; want Cancelling and true", request.Status.Phase, child.Spec.Cancel)
	}
}
