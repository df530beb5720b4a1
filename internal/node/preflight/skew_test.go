package preflight

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/node/nodes"
)

func TestOnlyAServerOfK3sOrRKE2MayBeAheadOfTheAPIServer(t *testing.T) {
	ready := corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}
	server := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "server", Labels: map[string]string{nodes.APIServerLabels[0]: "true"}}, Status: ready}
	agent := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "agent"}, Status: ready}
	for _, c := range []struct {
		apiServer, wanted string
		node              corev1.Node
		refused           bool
	}{
		{"v1.33.4+k3s1", "v1.34.3+k3s1", server, false},
		{"v1.33.4+rke2r1", "v1.34.3", server, false},
		{"v1.33.4+k3s1", "v1.35.0", server, true},
		{"v1.33.4+k3s1", "v1.34.3", agent, true},
		{"v1.34.1+k3s1", "v1.34.3", agent, false},
		{"v1.33.4", "v1.34.3", server, true},
	} {
		template := v1alpha1.OperationTemplate{Type: v1alpha1.Upgrade, Upgrade: &v1alpha1.UpgradeSpec{Template: "t", Version: c.wanted}}
		checker := &Checker{
			Client:        fake.NewClientBuilder().WithObjects(&corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Name: "t"}}, server.DeepCopy(), agent.DeepCopy()).Build(),
			ServerVersion: func(context.Context) (string, error) { return c.apiServer, nil },
		}
		check := func(caller string, findings Findings, err error) {
			if refusal, refused := findings.Refusal(); err != nil || refused != c.refused || (refused && refusal.Reason != v1alpha1.ReasonVersionSkew) {
				t.Errorf("%s of %s to %s under %s: got %+v (%v)", caller, c.node.Name, c.wanted, c.apiServer, findings, err)
			}
		}
		findings, err := checker.Operation(t.Context(), Operation{Name: "op", Spec: &v1alpha1.NodeOperationSpec{OperationTemplate: template}, Node: &c.node})
		check("an operation", findings, err)

		object := &v1alpha1.NodeOperationRequest{ObjectMeta: metav1.ObjectMeta{Name: "request"}}
		object.Spec.Nodes, object.Spec.Template = []v1alpha1.ObjectName{v1alpha1.ObjectName(c.node.Name)}, template
		request, err := NewRequest(object, []*corev1.Node{&server, &agent})
		if err == nil {
			findings, err = checker.Request(t.Context(), request)
		}
		check("a request", findings, err)
	}
}
