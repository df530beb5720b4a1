// Package drain_test runs lone Drains and Joins through the real controller.
package drain_test

import (
	"context"
	"testing"

	"github.com/nodeops-dev/nodeops/internal/sandbox"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

// controllerPod is the pod that the controller believes it runs in.
const controllerPod = "nodeops-0"

var (
	cluster    *rig.Rig
	controller *rig.Controller
)

func TestMain(m *testing.M) {
	rig.Main(m, sandbox.Options{Audit: true}, func(ctx context.Context, r *rig.Rig) (err error) {
		cluster = r
		controller, err = r.StartController(ctx, []string{"POD_NAME=" + controllerPod}, "--leader-elect")
		return err
	})
}

func parallel(t *testing.T) *rig.Scope {
	t.Helper()
	t.Parallel()
	return cluster.Scope(t)
}
