package request_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	api "github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
	"github.com/nodeops-dev/nodeops/internal/testenv/tier"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

const cycleWithApproval = "template: {type: Cycle, " + approvalHook + "}"

// awaitPrepared waits until exactly these nodes are prepared, and the pool has so many extra machines. Both must then stay so.
func (s *fixture) awaitPrepared(request *api.NodeOperationRequest, extra int, nodes ...string) {
	s.T.Helper()
	check := func() error {
		var prepared []string
		for _, op := range s.Children(request) {
			if op.Status.Reason != api.ReasonPreparedAhead && op.Status.Reason != api.ReasonOutsideWindow {
				continue
			}
			if prepared = append(prepared, string(op.Spec.Node)[len(s.Name)+1:]); !s.GetNode(string(op.Status.Replacement.Name)).Spec.Unschedulable {
				return fmt.Errorf("the replacement of %s could take pods", op.Name)
			}
		}
		slices.Sort(prepared)
		if counts := machines.Counts(s.Name); !slices.Equal(prepared, nodes) || counts.Made-counts.Terminated != extra {
			return fmt.Errorf("%v are prepared and the machines are %+v, want %v and %d extra", prepared, counts, nodes, extra)
		}
		return nil
	}
	sandbox.Eventually(s.T, check)
	sandbox.Consistently(s.T, rig.QuietPeriod, check)
}

func TestPrepareAheadStaysWithinTheStageTheWindowAndItsNumber(t *testing.T) {
	tier.Slow(t)
	s := parallel(t)
	s.Pool(machines.Hosts, rig.Pool{})
	s.pool("a1", "a2", "a3", "a4", "a5")
	request := s.request(cycleWithApproval, "maxUnavailable: 1", "prepareAhead: 2", "stages: [{nodes: 2, approval: true}]")
	s.awaitPrepared(request, 2, "a2")
	s.Await(request, api.PhaseRunning, api.ReasonConcurrency, "1 running, 1 prepared ahead, 3 queued")
	s.Await(s.operation("a1"), api.PhasePreDrainHooks, "")

	// A window that closes holds the prepared node, and nothing more is prepared.
	s.edit(request, `"stages":null,"windows":[`+closedWindow+`]`)
	s.approve("a1")
	s.awaitPrepared(request, 1, "a2")

	s.edit(request, `"windows":null`)
	s.awaitPrepared(request, 3, "a3", "a4")

	// A dropped target gives its machine back, and the next takes its place.
	s.Patch(s.operation("a3"), `{"spec":{"cancel":true}}`)
	s.awaitPrepared(request, 3, "a4", "a5")

	s.approve("a2", "a4", "a5")
	s.Await(request, api.PhaseSucceeded, "", "4 succeeded, 1 skipped")
	s.wantEqual("machines", rig.MachineCounts{Made: 5, Terminated: 5}, machines.Counts(s.Name))
}

func TestPrepareAheadIsRefusedForAJoin(t *testing.T) {
	s := parallel(t)
	request := &api.NodeOperationRequest{Spec: api.NodeOperationRequestSpec{Count: 1, Template: api.OperationTemplate{Type: api.Join, Pool: "p"}}}
	request.Name, request.Spec.PrepareAhead = s.Name, 1
	if err := s.Client.Create(t.Context(), request); err == nil || !strings.Contains(err.Error(), "prepareAhead is not for a Join") {
		t.Errorf("got %v", err)
	}
}
