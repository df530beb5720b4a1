package fleet_test

import (
	"fmt"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	api "github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/rollout/admission"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
)

func TestWhereAStageEnds(t *testing.T) {
	var stages []api.Stage
	if err := yaml.UnmarshalStrict([]byte("[{nodes: 2, soak: 1m, approval: true}, {nodes: 25%, soak: 2m, approval: true}]"), &stages); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		total, accepted int32
		updated         int
		noneLeft        bool
		// want has the stage, its limit, and how it ends.
		want string
	}{
		{20, 0, 1, false, "1/3 2 {0s []} false"},
		{20, 0, 2, false, "1/3 2 {1m0s [1]} true"},
		{20, 2, 4, false, "2/3 5 {0s []} false"},
		{23, 2, 5, false, "2/3 5 {2m0s [2]} true"},
		{20, 5, 20, true, "3/3 0 {0s []} false"},
		// 25% of 7 is less than the first stage.
		{7, 0, 2, false, "1/3 2 {2m0s [1 2]} true"},
		{20, 0, 1, true, "1/3 2 {2m0s [1]} true"},
		{20, 2, 2, true, "2/3 5 {0s []} false"},
		{2, 2, 2, true, "2/2 0 {0s []} false"},
	} {
		position := fleet.StagesOf(stages, &api.Summary{Total: c.total, Rollout: &api.RolloutStatus{Accepted: c.accepted}})
		limit, _ := position.Limit()
		end, due := position.End(c.updated, c.noneLeft)
		if got := fmt.Sprintf("%s %d %v %t", position, limit, end, due); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestDeletedOperationsStillCountTowardsAStage(t *testing.T) {
	succeeded, status := &api.NodeOperation{}, &api.RolloutStatus{}
	succeeded.Status.Phase = api.PhaseSucceeded
	for _, c := range []struct {
		existing []*api.NodeOperation
		want     int32
	}{{[]*api.NodeOperation{succeeded, succeeded}, 2}, {nil, 2}, {[]*api.NodeOperation{succeeded}, 3}} {
		if status.Updated, status.Deleted = fleet.CountUpdated(status, c.existing); status.Updated != c.want {
			t.Fatalf("with %d operations: got %+v, want %d updated", len(c.existing), status, c.want)
		}
	}
}

func TestHealthCountsOnlyForTheSpecThatWasChecked(t *testing.T) {
	request, pacer := &api.NodeOperationRequest{}, &fleet.Pacer{}
	request.Spec.HealthChecks = []api.HealthCheck{{Name: "errors"}}
	for _, c := range []struct {
		after  string
		change func()
		held   bool
	}{
		{"a restart", func() {}, true},
		{"a pass", func() { pacer.MarkHealthy(request) }, false},
		{"an edit", func() { request.Generation++ }, true},
		{"another pass", func() { pacer.MarkHealthy(request) }, false},
		{"a new result", func() { pacer.Forget(request.Name) }, true},
		{"a new request with the same name", func() { pacer.MarkHealthy(request); request.UID = "new" }, true},
	} {
		limits := &admission.Request{Concurrency: 3}
		c.change()
		if pacer.Apply(limits, request, nil, nil, time.Time{}); limits.Blocker.Blocks() != c.held || limits.Concurrency != 3 {
			t.Errorf("after %s: %+v", c.after, limits)
		}
	}
}

func TestOnlyAHealthCheckWithoutAnAnswerBlocksAPacedRequest(t *testing.T) {
	for reason, phase := range map[api.Reason]api.Phase{
		api.ReasonInterval: api.PhaseRunning, api.ReasonStageLimit: api.PhaseRunning, api.ReasonHealthCheckStabilizing: api.PhaseRunning, api.ReasonHealthCheckFailing: api.PhaseRunning,
		api.ReasonSoaking: api.PhaseSoaking, api.ReasonAwaitingStageApproval: api.PhaseAwaitingApproval, api.ReasonHealthCheckUnknown: api.PhaseSoaking,
	} {
		status := &api.NodeOperationRequestStatus{PhaseStatus: api.PhaseStatus{Phase: phase, Reason: reason}, Summary: api.Summary{Queued: 1}}
		if got := fleet.Blocked(status); got != (reason == api.ReasonHealthCheckUnknown) {
			t.Errorf("%s: blocked is %t", reason, got)
		}
	}
}
