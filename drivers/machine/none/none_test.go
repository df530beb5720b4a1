package none

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeops-dev/nodeops/drivers/machine"
)

func TestRefusesWhateverLaunches(t *testing.T) {
	for _, order := range []machine.Order{machine.LaunchOnly, machine.LaunchFirst, machine.TerminateFirst} {
		_, err := Provider{}.Check(t.Context(), machine.Change{Order: order}, &corev1.Node{})
		if refusal, ok := errors.AsType[*machine.Refusal](err); !ok || !strings.Contains(refusal.Message, "--provider") {
			t.Errorf("Check(%s) = %v, want a refusal that names --provider", order, err)
		}
	}
}

func TestDecommissionsWithoutClaimingTheMachineIsGone(t *testing.T) {
	p, change := Provider{}, machine.Change{Order: machine.TerminateOnly}
	if _, err := p.Check(t.Context(), change, &corev1.Node{}); err != nil {
		t.Errorf("Check of a node without a provider ID: %v", err)
	}
	if step, err := p.Terminate(t.Context(), change); err != nil || !step.Done {
		t.Errorf("Terminate = %+v, %v, want done", step, err)
	}
	if got, err := p.Describe(t.Context(), "metal://a"); err == nil || p.Fences() {
		t.Errorf("Describe = %+v, %v and Fences = %t, want an error and false", got, err, p.Fences())
	}
}
