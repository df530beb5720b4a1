package request_test

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
	"github.com/nodeops-dev/nodeops/internal/testenv/tier"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

// deleteAndWait deletes objects, and waits until they have gone.
func (s *fixture) deleteAndWait(objects ...client.Object) {
	s.T.Helper()
	for _, object := range objects {
		s.Must(client.IgnoreNotFound(s.Client.Delete(s.T.Context(), object)))
		s.Must(s.AwaitGone(s.T.Context(), object))
	}
}

func TestDeletingAFailedOperationDoesNotEraseTheFailure(t *testing.T) {
	tier.Slow(t)
	s := parallel(t)
	s.pool("a1", "a2", "a3")
	request := s.request(decommissionWithApproval)
	successor := s.Request("{nodes: [%s], after: [%s], template: {type: Join}}", s.Node("other"), request.Name)
	s.awaitRunning("a1")
	first := s.fail("a1")
	s.deleteAndWait(first)
	s.Await(request, api.PhaseHalted, api.ReasonMaxFailures)

	// A create that the API server applies late brings the operation back.
	late := fleet.NewChild(request, fleet.TargetOf(first), 0)
	s.Must(s.Create(t.Context(), late))
	s.Must(s.AwaitGone(t.Context(), late))
	sandbox.Consistently(t, rig.QuietPeriod, func() error { return errors.Join(s.Is(request, api.PhaseHalted, "")(), s.runs()()) })

	// The target is retried without its failed operation. Deleting the running retry leaves it failed.
	s.edit(request, `"retry":1`)
	s.awaitRunning("a1")
	s.deleteAndWait(s.operation("a1"))
	s.Await(request, api.PhaseHalted, api.ReasonMaxFailures)

	s.edit(request, `"retry":2`)
	s.approve("a1")
	s.awaitRunning("a2")
	s.edit(request, `"maxFailures":1`)
	s.deleteAndWait(s.fail("a2"))
	s.approve("a3")
	s.Await(request, api.PhaseFailed, api.ReasonOperationsFailed, "2 succeeded, 1 failed")
	s.Await(successor, api.PhasePending, api.ReasonPredecessorFailed)

	s.edit(request, `"skipFailed":["`+s.name("a2")+`"]`)
	s.Await(request, api.PhaseSucceeded, "", "2 succeeded, 1 skipped")
	s.Await(successor, api.PhaseSucceeded, "")
}

func TestDeletingAFailedPredecessorDoesNotStartItsSuccessor(t *testing.T) {
	tier.Slow(t)
	s := parallel(t)
	s.pool("a1")
	request := s.request(decommissionWithApproval, "maxFailures: 1")
	successor := s.Request("{nodes: [%s], after: [%s], template: {type: Join}}", s.Node("other"), request.Name)
	s.awaitRunning("a1")
	failed := s.fail("a1")
	s.deleteAndWait(request)
	s.Must(s.AwaitGone(t.Context(), failed))
	s.Await(successor, api.PhasePending, api.ReasonPredecessorMissing)
}

func TestRestoredRequestsDoNotRunAgain(t *testing.T) {
	tier.Slow(t)
	s := parallel(t)
	s.pool("a1", "a2", "a3")
	finished := s.Request("{nodes: [%s], template: {type: Join}}", s.name("a1"))
	s.Await(finished, api.PhaseSucceeded, "")
	running := s.request(decommissionWithApproval)
	s.awaitRunning("a1")
	sandbox.Eventually(t, func() error {
		if s.Must(errors.Join(rig.Refresh(t.Context(), s.Client, finished), rig.Refresh(t.Context(), s.Client, running))); len(finished.Finalizers) > 0 {
			return errors.New("the finished request still has its finalizer")
		}
		return nil
	})
	children := append(s.Children(finished), s.Children(running)...)
	s.deleteAndWait(finished, running)
	backedUp := func(was metav1.ObjectMeta) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: was.Name, Labels: was.Labels, Annotations: was.Annotations, Finalizers: was.Finalizers}
	}
	// The children come back before their requests.
	for i := range children {
		child := &children[i]
		s.deleteAndWait(child)
		*child = api.NodeOperation{ObjectMeta: backedUp(child.ObjectMeta), Spec: child.Spec}
		child.Labels[rig.ScopeLabel] = s.Name
		s.Make(child)
	}
	for _, request := range []*api.NodeOperationRequest{finished, running} {
		*request = api.NodeOperationRequest{ObjectMeta: backedUp(request.ObjectMeta), Spec: request.Spec}
		s.Make(request)
	}

	s.Await(finished, api.PhaseSucceeded, api.ReasonRestored)
	s.Await(running, api.PhaseFailed, api.ReasonRestored)
	s.Await(&children[0], api.PhaseSucceeded, api.ReasonRestored)
	s.Await(&children[1], api.PhaseFailed, api.ReasonRestored)
	s.Await(&children[2], api.PhasePending, api.ReasonRequestMissing)
	s.edit(running, `"retry":1`)
	s.Await(s.Request("{nodes: [%s], after: [%s], template: {type: Join}}", s.name("a1"), running.Name), api.PhasePending, api.ReasonPredecessorFailed)
	s.Await(s.Request("{nodes: [%s], after: [%s], template: {type: Join}}", s.name("a1"), finished.Name), api.PhaseSucceeded, "")
	s.wantEqual("operations", []int{1, 3}, []int{len(s.Children(finished)), len(s.Children(running))})
	s.wantUnmarked("a1", "a2", "a3")

	s.deleteAndWait(finished)
	fresh := &api.NodeOperationRequest{ObjectMeta: metav1.ObjectMeta{Name: finished.Name, Labels: s.Labels()}, Spec: finished.Spec}
	s.Make(fresh)
	s.Await(fresh, api.PhaseSucceeded, "", "1 succeeded")
}
