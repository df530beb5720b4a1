package plan

import (
	"testing"
	"time"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

func TestAPolicyLeavesOutOnlyNodesWhoseOperationStillRuns(t *testing.T) {
	policy := &v1alpha1.NodeOperationPolicy{}
	policy.Spec.Triggers.KubeletBelow = "v1.34.3"
	policy.Spec.Request.Template = v1alpha1.OperationTemplate{Type: v1alpha1.Upgrade, Upgrade: &v1alpha1.UpgradeSpec{Template: "t", Version: "v1.34.3"}}
	for phase, want := range map[v1alpha1.Phase]int{v1alpha1.PhasePending: 3, v1alpha1.PhaseDraining: 2, v1alpha1.PhaseSucceeded: 3, v1alpha1.PhaseCancelled: 3} {
		state := newClusterState()
		state.Operations = make([]v1alpha1.NodeOperation, 1)
		op := &state.Operations[0]
		op.Name, op.Spec.Type, op.Spec.Node, op.Status.Phase = "other", v1alpha1.Drain, "a", phase
		p, err := MakeForPolicy(t.Context(), state, policy, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		if got := p.Policy.Request.Nodes; len(got) != want {
			t.Errorf("beside an operation that is %s, it plans for %v, want %d nodes", phase, got, want)
		}
	}
}
