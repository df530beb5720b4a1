package request_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
	"github.com/nodeops-dev/nodeops/internal/testenv/tier"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

func TestConcurrencyCanChangeAndTheNextNodeStartsAtOnce(t *testing.T) {
	s := parallel(t)
	s.pool(zones(2)...)
	request := s.request(decommissionWithApproval)
	s.awaitLimitedTo(request, api.ReasonConcurrency, "a1")
	s.edit(request, `"concurrency":"55%"`)
	s.awaitRunning("a1", "a2", "b1")
	s.approve("a2")
	s.awaitRunning("a1", "b1", "b2")

	s.edit(request, `"concurrency":1`)
	s.approve("a1", "b1")
	s.awaitCounts(request, counts{Total: 6, Queued: 2, Running: 1, Succeeded: 3})
	s.approve("b2", "c1", "c2")
	s.Await(request, api.PhaseSucceeded, "")
	s.wantEqual("most at once", 3, s.awaitHistory(6).mostRunning)
}

func TestConcurrencyPerGroupCanChange(t *testing.T) {
	tier.Slow(t)
	s := parallel(t)
	s.pool("a1", "a2", "a3", "a4", "b1", "b2")
	request := s.request(decommissionWithApproval, byZone, "concurrency: 100%, concurrencyPerGroup: 1")
	s.awaitLimitedTo(request, api.ReasonConcurrencyPerGroup, "a1", "b1")
	s.edit(request, `"concurrencyPerGroup":"50%"`)
	s.awaitLimitedTo(request, api.ReasonConcurrencyPerGroup, "a1", "a2", "b1")
	s.edit(request, `"concurrencyPerGroup":null`)
	s.awaitLimitedTo(request, api.ReasonOperationsRunning, "a1", "a2", "a3", "a4", "b1", "b2")
}

func TestOneGroupAtATimeCanChange(t *testing.T) {
	s := parallel(t)
	s.pool(zones(2)...)
	request := s.request(decommissionWithApproval, byZone, "concurrency: 100%, oneGroupAtATime: true, paused: true")
	s.Patch(s.operation("a2"), `{"spec":{"paused":true}}`)
	s.edit(request, `"paused":false`)
	s.awaitRunning("a1")
	s.approve("a1")
	// The paused operation is all that is left of its zone, which is therefore not finished.
	s.awaitCounts(request, counts{Total: 6, Queued: 5, Succeeded: 1})
	s.awaitLimitedTo(request, api.ReasonOneGroupAtATime)

	s.Patch(s.operation("a2"), `{"spec":{"paused":false}}`)
	s.approve("a2")
	s.awaitLimitedTo(request, api.ReasonOneGroupAtATime, "b1", "b2")
	s.wantEqual("most zones at once", 1, s.seen.read().mostZones)
	s.edit(request, `"oneGroupAtATime":false`)
	s.awaitRunning("b1", "b2", "c1", "c2")
}

func TestMaxUnavailableCountsWhatOthersTookDown(t *testing.T) {
	s := parallel(t)
	s.pool("a1", "a2", "a3", "b1", "b2")
	s.Must(s.SetUnreachable(t.Context(), s.name("b1"), true))
	s.Patch(s.GetNode(s.name("b2")), `{"spec":{"unschedulable":true}}`)
	request := s.request(decommissionWithApproval, "concurrency: 5, maxUnavailable: 2, paused: true")
	s.awaitLimitedTo(request, api.ReasonPaused)
	s.Remove(s.operation("b1"))
	s.Remove(s.operation("b2"))
	s.awaitCounts(request, counts{Total: 5, Queued: 3, Skipped: 2})

	s.edit(request, `"paused":false`)
	s.Await(request, api.PhaseRunning, api.ReasonMaxUnavailable, s.name("b1"), s.name("b2"))
	s.wantStalled(request, true)
	s.Patch(s.GetNode(s.name("b2")), `{"spec":{"unschedulable":false}}`)
	s.awaitCounts(request, counts{Total: 5, Queued: 2, Running: 1, Skipped: 2})
	s.awaitLimitedTo(request, api.ReasonMaxUnavailable, "a1")
	s.wantStalled(request, false)
	s.edit(request, `"maxUnavailable":"60%"`)
	s.awaitLimitedTo(request, api.ReasonMaxUnavailable, "a1", "a2")
}

func TestANodeThatIsDownAlreadyIsExemptFromMaxUnavailable(t *testing.T) {
	tier.Slow(t)
	s := parallel(t)
	s.pool("a1", "b1", "b2")
	s.Must(s.SetUnreachable(t.Context(), s.name("b1"), true))
	s.Must(s.SetUnreachable(t.Context(), s.name("b2"), true))
	request := s.request(decommissionWithApproval, "concurrency: 3, maxUnavailable: 1")
	s.awaitLimitedTo(request, api.ReasonMaxUnavailable, "b1", "b2")
	s.approve("b1", "b2", "a1")
	s.Await(request, api.PhaseSucceeded, "")
}

func TestLimitsHoldAcrossRequestsAndLoneOperations(t *testing.T) {
	tier.Slow(t)
	s := parallel(t)
	s.pool("a1", "a2", "a3")
	const upgrade = "type: Upgrade, upgrade: {template: " + rig.PassingTemplate + "}, " + approvalHook
	strict := s.request("template: {"+upgrade+"}", "concurrency: 3, maxUnavailable: 1")
	s.awaitLimitedTo(strict, api.ReasonMaxUnavailable, "a1")
	loose := s.Request("{nodes: [%s, %s], concurrency: 2, template: {%s}}", s.name("a1"), s.name("a2"), upgrade)
	lone := s.newerCopyOf("a1", s.name("a3"))
	s.Await(lone, api.PhasePending, api.ReasonMaxUnavailable, strict.Name)
	s.Await(loose, api.PhaseRunning, api.ReasonLocked, s.operation("a1").Name)
	s.wantStalled(loose, true)

	s.approve("a1")
	s.awaitRunning("a2")
	s.approve("a2")
	s.awaitRunning("a3")
	s.wantEqual("most at once", 1, s.seen.read().mostRunning)
	// The limit ends with the request.
	s.approve("a3")
	s.Await(strict, api.PhaseSucceeded, "")
	s.awaitCounts(loose, counts{Total: 2, Running: 2})
	s.awaitRunning("a1", "a2", "a3")
}

func TestOneControlPlaneNodeAtATime(t *testing.T) {
	tier.Slow(t)
	s := parallel(t)
	role := sandbox.NodeLabels(map[string]string{"node-role.kubernetes.io/control-plane": ""})
	s.Machine(machines, "a1", "a", role)
	s.Machine(machines, "a2", "a", role)
	peer := s.Node("x", role)
	s.Must(s.SetUnreachable(t.Context(), peer, true))
	request := s.request(decommissionWithApproval, "concurrency: 2")
	s.awaitLimitedTo(request, api.ReasonControlPlaneDegraded)
	s.Must(s.SetUnreachable(t.Context(), peer, false))
	s.awaitLimitedTo(request, api.ReasonLocked, "a1")
}

func TestAHeldNodeWaitsForAJoin(t *testing.T) {
	tier.Slow(t)
	s := parallel(t)
	s.pool("a1", "a2")
	s.Await(s.CreateOperation("{type: Drain, node: %s}", s.name("a1")), api.PhaseSucceeded, "")
	request := s.request("template: {type: Upgrade, upgrade: {template: " + rig.PassingTemplate + "}}")
	s.Await(request, api.PhaseRunning, api.ReasonTargetHeld, s.name("a1"), "1 succeeded")
	s.wantStalled(request, true)
	s.CreateOperation("{type: Join, node: %s}", s.name("a1"))
	s.Await(request, api.PhaseSucceeded, "")
	s.wantUnmarked("a1", "a2")
}

func TestWindowsCanChange(t *testing.T) {
	s := parallel(t)
	s.pool("a1", "a2")
	request := s.request(decommissionWithApproval, "windows: ["+closedWindow+"]")
	s.awaitLimitedTo(request, api.ReasonOutsideWindow)
	s.wantStalled(request, false)
	if next := request.Status.NextWindow; next == nil || next.UTC().Format("01-02 15:04") != "02-29 00:00" {
		t.Errorf("the next window is %v", next)
	}

	s.edit(request, `"windows":[{"schedule":"@daily","duration":"25h","timeZone":"Europe/Berlin"}]`)
	s.awaitLimitedTo(request, api.ReasonConcurrency, "a1")
	// Until its cordon, an operation goes back to the queue if the window closes.
	s.Await(s.operation("a1"), api.PhasePreDrainHooks, "")
	s.edit(request, `"windows":[{"schedule":"every night","duration":"1h"}]`)
	s.approve("a1")
	s.Await(request, api.PhaseRunning, api.ReasonInvalidSpec, "windows[0].schedule", "1 succeeded")
	s.wantStalled(request, true)
	s.edit(request, `"windows":null`)
	s.awaitRunning("a2")
}

func TestAWindowClosesByTheClock(t *testing.T) {
	tier.Slow(t)
	s := parallel(t)
	s.pool("a1", "a2")
	request := s.request(decommissionWithApproval)
	s.Await(s.operation("a1"), api.PhasePreDrainHooks, "")
	opened := time.Now().UTC().Truncate(time.Minute)
	s.edit(request, fmt.Sprintf(`"windows":[{"schedule":"%d %d * * *","duration":"%ds"}]`, opened.Minute(), opened.Hour(), int(time.Since(opened).Seconds())+3))
	s.awaitLimitedTo(request, api.ReasonOutsideWindow, "a1")
	s.approve("a1")
	s.awaitCounts(request, counts{Total: 2, Queued: 1, Succeeded: 1})
	sandbox.Consistently(t, rig.QuietPeriod, s.runs())
}

func TestAWindowOpensByTheClock(t *testing.T) {
	tier.Slow(t)
	s := parallel(t)
	s.pool("a1")
	opens := time.Now().UTC().Add(65 * time.Second).Truncate(time.Minute)
	request := s.request(decommission, fmt.Sprintf("windows: [{schedule: %d %d * * *, duration: 1h}]", opens.Minute(), opens.Hour()))
	s.Await(request, api.PhaseSucceeded, "")
	if started := s.Children(request)[0].Status.StartedAt; started.Time.Before(opens) {
		t.Errorf("started at %s, and the window opened at %s", started, opens)
	}
}

func TestANodeThatCannotBeDrainedGoesLast(t *testing.T) {
	tier.Slow(t)
	s := parallel(t)
	s.pool("a1", "a2", "a3", "a4")
	s.Run(sandbox.Pod(s.Name, "unmanaged", s.name("a1")), s.Pod("plain", s.name("a3")))
	self := s.Pod(controllerPod, s.name("a2"))
	self.Namespace = rig.Namespace
	s.Run(self)
	defer s.Remove(self, client.GracePeriodSeconds(0))

	request := s.request("template: {type: Drain, stuckAfter: {Draining: 1s}}")
	s.awaitCounts(request, counts{Total: 4, Queued: 1, Running: 1, Succeeded: 2, Stuck: 1})
	s.wantEqual("order", []string{"a3", "a4", "a1"}, s.seen.read().started)
	s.wantStalled(request, true)
	// Within so short a stuckAfter, the operation may not yet have saved its reason.
	sandbox.Eventually(t, func() error {
		err := rig.Refresh(t.Context(), s.Client, request)
		if trouble := request.Status.Trouble; err == nil && (len(trouble) != 1 || trouble[0].Target != s.name("a1") || trouble[0].Reason != api.ReasonUnmanagedPod) {
			err = fmt.Errorf("trouble is %+v", trouble)
		}
		return err
	})
}

func TestNodesThatShareATightBudgetDoNotRunTogether(t *testing.T) {
	tier.Slow(t)
	s := parallel(t)
	s.pool("a1", "a2", "a3")
	cart := s.Deployment("cart", 2)
	cart.Spec.Template.Spec.NodeSelector = map[string]string{"cart": s.Name}
	// One replica on each of the first two nodes.
	for i, node := range []string{"a1", "a2"} {
		s.Patch(s.GetNode(s.name(node)), fmt.Sprintf(`{"metadata":{"labels":{"cart":%q}}}`, s.Name))
		if i == 0 {
			*cart.Spec.Replicas = 1
			s.Run(cart)
			s.Patch(s.GetNode(s.name(node)), `{"metadata":{"labels":{"cart":null}}}`)
		}
	}
	s.Patch(cart, `{"spec":{"replicas":2}}`)
	s.Must(s.AwaitReady(t.Context(), cart))
	s.Run(sandbox.Budget(s.Name, "cart", 1))
	if on := []int{len(s.PodsOn(s.name("a1"))), len(s.PodsOn(s.name("a2")))}; !slices.Equal(on, []int{1, 1}) {
		t.Fatalf("the replicas are spread as %v", on)
	}

	request := s.request(decommissionWithApproval, "concurrency: 2")
	s.awaitLimitedTo(request, api.ReasonConcurrency, "a1", "a3")
	// It is a preference, and leaves no slot empty.
	s.approve("a3")
	s.awaitRunning("a1", "a2")
}
