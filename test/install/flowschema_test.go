package install_test

import (
	"fmt"
	"net/http"
	"testing"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/internal/kube/lease"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

func TestLeaseRenewalsDoNotQueueBehindOtherRequests(t *testing.T) {
	s := installed(t)
	controller, err := rest.HTTPClientFor(s.ControllerConfig)
	s.Must(err)
	leader := "/apis/coordination.k8s.io/v1/namespaces/" + rig.Namespace + "/leases/" + lease.LeaderName
	for _, c := range []struct{ method, path, level string }{
		{http.MethodGet, leader, "leader-election"},
		{http.MethodPut, leader, "leader-election"},
		{http.MethodGet, "/api/v1/nodes", "workload-low"},
	} {
		var level flowcontrolv1.PriorityLevelConfiguration
		s.Must(s.Client.Get(t.Context(), client.ObjectKey{Name: c.level}, &level))
		sandbox.Eventually(t, func() error {
			request, err := http.NewRequestWithContext(t.Context(), c.method, s.ControllerConfig.Host+c.path, nil)
			s.Must(err)
			reply, err := controller.Do(request)
			s.Must(err)
			s.Must(reply.Body.Close())
			if reply.Header.Get(flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID) != string(level.UID) {
				return fmt.Errorf("%s %s is not in the priority level %s", c.method, c.path, c.level)
			}
			return nil
		})
	}
}
