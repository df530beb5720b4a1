// Package compat_test checks this build against every release. It must offer all of a release's
// API (the baseline), and resume whatever that release stored, in any phase.
//
// A story is a scenario that runs one operation or request to its end. make compat runs the
// stories, and saves a fixture at each step: a snapshot of all that is stored. The tests restore
// fixtures, start this build's controller, and expect the ending that the release reached.
// See docs/compatibility.md.
package compat_test

import (
	"flag"
	"os"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/transport"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/nodeops-dev/nodeops/internal/testenv/fake/machinemodel/clusterapi"
	"github.com/nodeops-dev/nodeops/internal/testenv/programs"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandboxdb"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	// Subtests share one controller and mostly wait, so all of them can run at once.
	_ = flag.Set("test.parallel", "1000")
	os.Exit(m.Run())
}

// hookNode runs the Jobs that need no target.
const hookNode = "hooks"

// environment is a sandbox cluster and a model of a machine provider, shared by many stories or fixtures.
type environment struct {
	*rig.Rig
	hosts        *rig.Hosts
	providerName string
	provider     provider
	upgrades     *rig.Upgrades
}

func newEnvironment(t *testing.T, providerName string, interceptProvider transport.WrapperFunc) *environment {
	t.Helper()
	options := sandbox.Options{Controllers: sandboxdb.Controllers}
	if providerName == onClusterAPI {
		var err error
		options.CRDs, err = clusterapi.CRDs(t.Context())
		must(t, err)
	}
	r, err := rig.Start(t.Context(), options)
	if err != nil {
		programs.SkipOrFail(t, err)
	}
	t.Cleanup(r.Stop)
	must(t, sandboxdb.InstallOperatorCRDs(t.Context(), r.Client))
	s := &environment{Rig: r, hosts: r.NewHosts(), providerName: providerName}
	t.Cleanup(s.hosts.Close)
	s.provider = s.startProvider(t, interceptProvider)
	s.upgrades, err = r.InstallUpgrades(t.Context())
	must(t, err)
	_, err = r.AddNode(t.Context(), hookNode, sandbox.NodeTaints(corev1.Taint{Key: hookNode, Effect: corev1.TaintEffectNoSchedule}))
	must(t, err)
	return s
}

// scope returns the part of the environment for one story or fixture. Each of its objects
// is in the namespace with the given name, or has that name within its own.
func (s *environment) scope(t *testing.T, name string) *rig.Scope {
	scope := &rig.Scope{Rig: s.Rig, T: t, Name: name}
	scope.Pool(s.hosts, rig.Pool{Joining: true})
	return scope
}

func (s *environment) providerArgs() []string {
	return append(s.provider.Args(), "--provider="+s.providerName)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
