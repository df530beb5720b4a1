package compat_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	api "github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/controllers"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/drivers/database/orchestrator"
	"github.com/nodeops-dev/nodeops/drivers/database/scylla"
	"github.com/nodeops-dev/nodeops/drivers/hook"
	"github.com/nodeops-dev/nodeops/drivers/machine/webhook"
	"github.com/nodeops-dev/nodeops/internal/sandbox"
	"github.com/nodeops-dev/nodeops/internal/surface"
	"github.com/nodeops-dev/nodeops/metrics"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

// storiesAtOnce keeps a capture well within the time that the controller allows a write.
const storiesAtOnce = 12

func TestRecordFixtures(t *testing.T) {
	if !*update {
		return
	}
	all := stories()
	recorder := &recorder{site: newSite(t)}
	recorder.runController(t)
	recordings, turns := make([]*recording, len(all)), make(chan struct{}, storiesAtOnce)
	told := t.Run("stories", func(t *testing.T) {
		for i, story := range all {
			head := heading{Table: story.table, Story: story.name, Scope: fmt.Sprintf("story%02d", i)}
			t.Run(head.name(), func(t *testing.T) {
				t.Parallel()
				turns <- struct{}{}
				defer func() { <-turns }()
				recordings[i] = recorder.record(t, head, story)
			})
		}
	})
	if !told || slices.Contains(recordings, nil) {
		t.Fatal("not every story was told, so the fixtures stay as they were")
	}
	phases, err := surface.Phases()
	must(t, err)
	if missing := unrecorded(phases, recordings); len(missing) > 0 {
		t.Fatalf("no story in stories_test.go saves a status in these phases:\n%s", strings.Join(missing, "\n"))
	}
	dropRepeats(recordings)
	must(t, errors.Join(os.RemoveAll(fixtureDir), os.MkdirAll(fixtureDir, 0o755)))
	for _, r := range recordings {
		must(t, r.write(fixtureDir))
	}
}

// dropRepeats keeps one fixture of each stage of a table, and every story's end.
func dropRepeats(recordings []*recording) {
	seen := map[[2]string]bool{}
	for _, r := range recordings {
		r.fixtures = slices.DeleteFunc(r.fixtures, func(f fixture) bool {
			key := [2]string{r.Table, f.stage()}
			defer func() { seen[key] = true }()
			return seen[key] && !f.Phase.Finished()
		})
	}
}

// recorder runs the controller in this process, so that it can tap its connection.
type recorder struct {
	*site
	takes sync.Map // by scope
}

func (r *recorder) runController(t *testing.T) {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	newProvider := webhook.Flags(flags)
	must(t, flags.Parse(r.machines.Model.Args()))
	provider, err := newProvider(t.Context(), nil)
	must(t, err)
	config := rest.CopyConfig(r.ControllerConfig)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return tap{r, next} })
	manager, err := controllers.NewManager(t.Context(), config, ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}}, controllers.Options{
		Namespace: rig.Namespace, MaxActiveOperations: 100, Provider: provider,
		Databases: []database.Driver{scylla.Driver{}, orchestrator.Driver{}},
		HTTP:      &hook.HTTP{}, Prometheus: &hook.Prometheus{}, Metrics: metrics.New(),
	})
	must(t, err)
	stopped := make(chan error)
	go func() { stopped <- manager.Start(t.Context()) }()
	t.Cleanup(func() { must(t, <-stopped) })
}

func (r *recorder) record(t *testing.T, head heading, story story) *recording {
	k := &take{scene: &scene{Scope: r.scope(t, head.Scope), site: r.site}, kind: "NodeOperation", only: story.only, recording: recording{heading: head}}
	if story.table == "Request" {
		k.kind = "NodeOperationRequest"
	}
	r.takes.Store(head.Scope, k)
	defer r.takes.Delete(head.Scope)
	k.Make(sandbox.Namespace(k.Name))
	func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		story.begin(k.scene)
	}()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	must(t, sandbox.Await(ctx, func() error {
		k.mu.Lock()
		defer k.mu.Unlock()
		if !k.over {
			return errors.New(k.last)
		}
		return nil
	}))
	if k.end().Phase != story.ends {
		t.Fatalf("it should be %s, but %s", story.ends, k.last)
	}
	k.clearAway()
	return &k.recording
}

// clearAway spares later captures the decoding of what is over.
func (k *take) clearAway() {
	ctx := k.T.Context()
	k.Must(k.Client.DeleteAllOf(ctx, &api.DatabaseCluster{}, client.InNamespace(k.Name)))
	for _, kind := range []client.Object{&api.NodeOperationRequest{}, &api.NodeOperation{}} {
		k.Must(k.Client.DeleteAllOf(ctx, kind, client.MatchingLabels(k.Labels())))
	}
}
