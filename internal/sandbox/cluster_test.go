package sandbox_test

import (
	"context"
	"os"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/internal/programs"
	"github.com/nodeops-dev/nodeops/internal/sandbox"
)

var cluster *sandbox.Cluster

func TestMain(m *testing.M) {
	var err error
	cluster, err = sandbox.Start(context.Background(), sandbox.Options{CRDs: []string{"testdata/widgets.yaml"}, Audit: true})
	if err != nil {
		os.Exit(programs.ExitCode(err))
	}
	defer cluster.Stop()
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// addNode adds a node and a namespace, both called name.
func addNode(t *testing.T, name string, options ...sandbox.NodeOption) {
	t.Helper()
	_, err := cluster.AddNode(t.Context(), name, options...)
	must(t, err)
	must(t, cluster.Create(t.Context(), sandbox.Namespace(name)))
}

func createReady(t *testing.T, objects ...client.Object) {
	t.Helper()
	must(t, cluster.Create(t.Context(), objects...))
	must(t, cluster.AwaitReady(t.Context(), objects...))
}

func TestDeploymentRunsUnderItsBudget(t *testing.T) {
	t.Parallel()
	pool := map[string]string{"pool": "shop"}
	addNode(t, "shop", sandbox.NodeLabels(pool))
	budget := sandbox.Budget("shop", "cart", 1)
	createReady(t, sandbox.Deployment("shop", "cart", 3, sandbox.OnNodes(pool)), budget)
	if got := budget.Status; got.CurrentHealthy != 3 || got.DisruptionsAllowed != 1 {
		t.Errorf("budget status = %+v, want 3 healthy and 1 disruption allowed", got)
	}
	out, err := cluster.Kubectl(t.Context(), "", "get", "pods", "-n", "shop", "-o", "jsonpath={.items[*].spec.nodeName}")
	if err != nil || out != "shop shop shop" {
		t.Errorf("the pods are on %q (%v), want all on shop", out, err)
	}
}
