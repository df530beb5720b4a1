package fleet_test

import (
	"strings"
	"testing"

	api "github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/fleet"
)

func TestASelectorMayMatchUpToTheLimit(t *testing.T) {
	spec := &api.NodeOperationRequestSpec{NodeSelector: &api.Selector{}}
	if refusal := fleet.Refuse(spec, make([]fleet.Target, api.MaxTargets), nil); refusal.Reason != "" {
		t.Errorf("at the limit: %+v", refusal)
	}
	refusal := fleet.Refuse(spec, make([]fleet.Target, api.MaxTargets+1), nil)
	if refusal.Reason != string(api.ReasonTooManyTargets) || !strings.Contains(refusal.Message, "10001 nodes, and a request takes at most 10000") {
		t.Errorf("past the limit: %+v", refusal)
	}
}
