// Package compat_test holds each build to the last release: it must resume what
// that release had stored in any phase, and offer all of that release's API.
// make compat rewrites testdata from the checkout. See docs/compatibility.md.
package compat_test

import (
	"flag"
	"os"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/nodeops-dev/nodeops/internal/programs"
	"github.com/nodeops-dev/nodeops/internal/sandbox"
	"github.com/nodeops-dev/nodeops/internal/sandboxdb"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

var update = flag.Bool("update", false, "Rewrite the baseline and the fixtures from this checkout.")

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	// Stories and fixtures share one controller, and their tests only wait.
	_ = flag.Set("test.parallel", "1000")
	os.Exit(m.Run())
}

// hookNode runs the Jobs that need no target.
const hookNode = "hooks"

// site is a sandbox with all that stories and fixtures share.
type site struct {
	*rig.Rig
	machines *rig.Machines
	upgrades *rig.Upgrades
}

func newSite(t *testing.T) *site {
	t.Helper()
	r, err := rig.Start(t.Context(), sandbox.Options{Controllers: sandboxdb.Controllers})
	if err != nil {
		programs.SkipOrFail(t, err)
	}
	t.Cleanup(r.Stop)
	s := &site{Rig: r, machines: r.StartMachines()}
	t.Cleanup(s.machines.Close)
	s.upgrades, err = r.InstallUpgrades(t.Context())
	must(t, err)
	_, err = r.AddNode(t.Context(), hookNode, sandbox.NodeTaints(corev1.Taint{Key: hookNode, Effect: corev1.TaintEffectNoSchedule}))
	must(t, err)
	return s
}

// scope has a name of the caller's choosing, and lasts as long as the site.
// Everything in it has that name as its namespace, or within its own name.
func (s *site) scope(t *testing.T, name string) *rig.Scope {
	scope := &rig.Scope{Rig: s.Rig, T: t, Name: name}
	scope.Pool(s.machines.Hosts, rig.Pool{Joining: true})
	return scope
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
