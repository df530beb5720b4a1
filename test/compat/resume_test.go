package compat_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/testenv/fake/machinemodel/aws"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandboxdb"
	"github.com/nodeops-dev/nodeops/internal/testenv/tier"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

// batchTimeout allows for dozens of operations at once. Only a failing test waits this long.
const batchTimeout = 5 * time.Minute

// sample lists the fixtures that make test resumes from each release that has them. It covers every table, and every kind of stored state.
var sample = []string{
	"drain-succeeds/Succeeded",
	"drain-paused-and-deleted/RollingBack-cancelled-deleted",
	"drain-surges/Draining-surging",
	"join-succeeds/Verifying",
	"upgrade-succeeds/Upgrading-committed",
	"decommission-with-a-hook-job/PreTerminateHooks-job",
	"cycle-succeeds/DeletingNode-committed",
	"cycle-without-surge-succeeds/AwaitingReady-committed",
	"member-drain-succeeds/HandingOver-promoting",
	"member-join-succeeds/Registering-committed",
	"member-upgrade-succeeds/Restarting-committed",
	"member-decommission-succeeds/ScalingDown-committed",
	"member-cycle-fails/RollingBack-timedout-committed",
	"layout-migration-succeeds/Recreating-committed",
	"request-succeeds/FanningOut-retrying",
	"request-of-a-policy/Running-policy",
	"request-fails/Halted",
	"request-cancelled/Cancelling",
	"request-in-stages/Soaking-midway",
	"drain-behind-a-gate/Pending-gated",
	"cycle-prepared-ahead/Requeued-ahead",
	"member-upgrade-by-scylla-operator/AwaitingOperator-committed-delegated",
	"aws-join-succeeds/Provisioning-token-request-member-member",
	"aws-cycle-without-surge-by-vacancy/Provisioning-committed-bid-vacancy-terminating-vacated-terminated-member.0",
	"aws-cycle-cancelled/RollingBack-cancelled-made-token-request-member-detached",
	"clusterapi-join-succeeds/Provisioning-launching-lock.resized-set1",
	"clusterapi-cycle-under-ondelete/Terminating-committed-kept-launching-leaving-made-marked-launched-lock.pauses.remove.resized.set-set1-set1",
	"clusterapi-join-cancelled/RollingBack-cancelled-launching-made-launched-marked-lock.remove.resized-set2",
}

// Each release is checked against its own phases, because it cannot have stored one that was added later.
func TestEveryPhaseOfEachReleaseHasAFixture(t *testing.T) {
	for _, release := range releaseArchive.releases(t) {
		phases := releaseArchive.baseline(t, release).Phases()
		if len(phases) == 0 {
			t.Errorf("the baseline of %s knows no table", release)
		}
		if missing := phasesWithoutFixture(phases, readRecordings(t, release)); len(missing) > 0 {
			t.Errorf("no fixture of %s is in these phases:\n%s", release, strings.Join(missing, "\n"))
		}
	}
}

func TestTheSampleCoversEveryReleaseAndProvider(t *testing.T) {
	sampled := slices.DeleteFunc(everyFixture(t), func(c fixtureRef) bool { return !slices.Contains(sample, c.stage()) })
	for _, name := range sample {
		if !slices.ContainsFunc(sampled, func(c fixtureRef) bool { return c.stage() == name }) {
			t.Errorf("the sample names %s, and no release has such a fixture", name)
		}
	}
	for _, release := range releaseArchive.releases(t) {
		for _, provider := range providerNames {
			if !slices.ContainsFunc(sampled, func(c fixtureRef) bool {
				return c.recording.release == release && c.recording.providerName() == provider
			}) {
				t.Errorf("the sample has no fixture of %s on the provider %s", release, provider)
			}
		}
	}
}

// batchSize is how many fixtures share a sandbox. A list of a node's pods reads
// every pod there is, so the cost grows with the square of this.
const batchSize = 70

// TestResumesWhatEachReleaseStored restores fixtures side by side, starts the real
// controller on them, and expects each to end as its story did.
func TestResumesWhatEachReleaseStored(t *testing.T) {
	t.Parallel()
	chosen := map[string][]fixtureRef{}
	for _, c := range everyFixture(t) {
		if provider := c.recording.providerName(); tier.Full() || slices.Contains(sample, c.stage()) {
			chosen[provider] = append(chosen[provider], c)
		}
	}
	exceptions, proposed := readExceptions(t), &proposals{}
	t.Cleanup(func() {
		if entries := proposed.yaml(); entries != "" {
			// Not t.Log, which would indent it.
			fmt.Printf("If the recorded ending was a wrong result, add this to test/compat/%s and fill in each reason:\n%s", exceptionsPath, entries)
		}
	})
	for provider, fixtures := range chosen {
		t.Run(provider, func(t *testing.T) {
			t.Parallel()
			for i, batch := range slices.Collect(slices.Chunk(fixtures, batchSize)) {
				t.Run(fmt.Sprint("batch", i), func(t *testing.T) {
					p := &resumer{environment: newEnvironment(t, provider, nil), exceptions: exceptions, proposed: proposed}
					p.resume(t, batch)
				})
			}
		})
	}
}

func (p *resumer) resume(t *testing.T, batch []fixtureRef) {
	for _, c := range batch {
		t.Run(c.name(), func(t *testing.T) {
			resumption := p.prepare(t, c)
			t.Parallel() // The rest waits until all are restored.
			resumption.finish()
		})
	}
	if len(p.snapshots) > 0 {
		p.start(t)
	}
}

// resumer restores a batch of fixtures into one environment, and runs the controller on them.
type resumer struct {
	*environment
	snapshots  []snapshot
	rings      []*sandboxdb.Scylla
	cache      cache.Cache
	exceptions exceptions
	proposed   *proposals
}

// resumption is one fixture being resumed.
type resumption struct {
	*rig.Scope
	resumer    *resumer
	fixture    string
	db         sandboxdb.Model
	start, end snapshot
	// finished is set if there is nothing to resume.
	finished bool
	// release is the text of all that the release stored in this story.
	release []byte
}

func (p *resumer) prepare(t *testing.T, c fixtureRef) *resumption {
	r, f := c.recording, c.fixture
	res := &resumption{Scope: p.scope(t, fmt.Sprintf("play%03d", len(p.snapshots))), resumer: p, fixture: c.name(), finished: f.Phase.Finished(), release: r.stored()}
	move := newRelocation(r, f, res.Name)
	var startErr, endErr error
	res.start, startErr = move.snapshot(f.Snapshot)
	res.end, endErr = move.snapshot(r.lastFixture().Snapshot)
	res.Must(errors.Join(startErr, endErr))
	p.provider.restore(res.start)
	for _, node := range objectsOf[corev1.Node](res.start, "Node") {
		p.hosts.Adopt(node.Spec.ProviderID, node.Name)
	}
	if res.start.Database != nil {
		var err error
		res.db, err = sandboxdb.Resume(t.Context(), p.Cluster, res.Name, res.start.Database)
		res.Must(err)
	}
	if ring, is := res.db.(*sandboxdb.Scylla); is {
		p.rings = append(p.rings, ring)
	}
	p.snapshots = append(p.snapshots, res.start)
	return res
}

func (p *resumer) start(t *testing.T) {
	objects, err := inRestoringOrder(p.snapshots)
	must(t, err)
	resumeProvider := p.provider.pause() // The model would otherwise repair a half-restored pool.
	must(t, p.Restore(t.Context(), objects))
	resumeProvider()

	p.cache, err = cache.New(p.Config, cache.Options{DefaultUnsafeDisableDeepCopy: new(true)})
	must(t, err)
	go func() { _ = p.cache.Start(t.Context()) }() // It fails only if it has been started before.
	p.cache.WaitForCacheSync(t.Context())
	ctx, cancel := context.WithTimeout(t.Context(), batchTimeout)
	defer cancel()
	// An upgrade of the controller restarts no pod, so it should not see them start.
	must(t, sandbox.Await(ctx, func() error { return p.podsHaveStarted(ctx) }))
	for _, ring := range p.rings {
		ring.ResumeOperator(t.Context())
	}

	p.RunController(t, aws.Env(), append(p.providerArgs(), "--max-active-operations=2000")...)
	for _, kind := range []string{"NodeOperation", "NodeOperationRequest"} {
		p.answerAsUser(t, kind)
	}
}

func (p *resumer) podsHaveStarted(ctx context.Context) error {
	var pods corev1.PodList
	if err := p.Client.List(ctx, &pods, client.MatchingFields{"status.phase": string(corev1.PodPending)}); err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if pod.Spec.NodeName != "" {
			return fmt.Errorf("pod %s/%s has not started", pod.Namespace, pod.Name)
		}
	}
	return nil
}

// answerAsUser answers every object of the kind that waits for the user. A failed answer is retried at the next change.
func (p *resumer) answerAsUser(t *testing.T, kind string) {
	example := &unstructured.Unstructured{}
	example.SetGroupVersionKind(api.GroupVersion.WithKind(kind))
	informer, err := p.cache.GetInformer(t.Context(), example)
	must(t, err)
	look := func(object any) {
		if answer := answerTo(object.(*unstructured.Unstructured)); answer != nil {
			go func() { _ = answer(t.Context(), p.Client) }()
		}
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: look, UpdateFunc: func(_, object any) { look(object) }})
	must(t, err)
}

func (res *resumption) finish() {
	recorded := outcomeOf(res.end, res.Name, res.release)
	end, err := res.await(func(w snapshot) error {
		for _, policy := range objectsOf[api.NodeOperationPolicy](w, "NodeOperationPolicy") {
			if !meta.IsStatusConditionTrue(policy.Status.Conditions, api.ConditionReady) {
				return fmt.Errorf("the policy is not Ready: %s", policy.Status.Message)
			}
		}
		return res.resumer.exceptions.checkEnding(res.fixture, recorded, outcomeOf(w, res.Name, res.release))
	})
	if wrong, is := errors.AsType[*wrongEnding](err); is {
		res.resumer.proposed.add(res.fixture, wrong)
	}
	res.Must(err)
	res.Must(res.nothingWasDoneTwice())
	if res.finished {
		res.releaseHolds(end)
	}
	// Delete the DatabaseCluster, so that the controller stops polling it.
	res.Must(res.Client.DeleteAllOf(res.T.Context(), &api.DatabaseCluster{}, client.InNamespace(res.Name)))
}

// await waits until every operation and request has ended and lost its finalizer, and check passes.
func (res *resumption) await(check func(snapshot) error) (w snapshot, err error) {
	res.T.Helper()
	ctx := res.T.Context()
	cached := func(ctx context.Context, list *unstructured.UnstructuredList) error {
		return res.resumer.cache.List(ctx, list)
	}
	res.Must(pollEverySecond(ctx, batchTimeout, func() error { return res.allEnded(ctx) }))
	err = pollEverySecond(ctx, sandbox.WaitTimeout, func() (err error) {
		if w, err = res.resumer.capture(ctx, res.Name, res.db, cached); err != nil {
			return err
		}
		return check(w)
	})
	return w, err
}

// pollEverySecond is a slower sandbox.Await. Dozens of tests poll at once, and must leave CPU for the controller.
func pollEverySecond(ctx context.Context, limit time.Duration, check func() error) (last error) {
	if wait.PollUntilContextTimeout(ctx, time.Second, limit, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	}) != nil {
		return fmt.Errorf("gave up after %s: %w", limit, last)
	}
	return nil
}

func (res *resumption) allEnded(ctx context.Context) error {
	for _, kind := range []string{"NodeOperationList", "NodeOperationRequestList"} {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(api.GroupVersion.WithKind(kind))
		if err := res.resumer.cache.List(ctx, list); err != nil {
			return err
		}
		for _, object := range list.Items {
			if !strings.Contains(object.GetName(), res.Name) {
				continue
			}
			status, _ := object.Object["status"].(map[string]any)
			if phase, _ := status["phase"].(string); !api.Phase(phase).Finished() || len(object.GetFinalizers()) > 0 {
				return fmt.Errorf("%s is %s, %v: %v; finalizers %v", object.GetName(), phase, status["reason"], status["message"], object.GetFinalizers())
			}
		}
	}
	return nil
}

// nothingWasDoneTwice checks for harm that the final state would not show, such as an upgrade that ran twice.
func (res *resumption) nothingWasDoneTwice() error {
	if tally := res.resumer.hosts.Counts(res.Name); tally.Undrained > 0 {
		return fmt.Errorf("a machine was terminated under pods: %+v", tally)
	}
	runs := res.resumer.upgrades.Runs(rig.UpgradeTemplate, res.Name+"-a")
	for _, pod := range objectsOf[corev1.Pod](res.start, "Pod") {
		if pod.Labels[api.JobLabel] == "upgrade" && pod.Status.Phase == corev1.PodSucceeded {
			runs++
		}
	}
	if runs > 1 {
		return fmt.Errorf("the upgrade ran %d times", runs)
	}
	if db, orchestrated := res.db.(*sandboxdb.Orchestrated); orchestrated {
		return db.Check()
	}
	return nil
}

// releaseHolds checks that a Join by this build clears each hold that the release left on a node.
func (res *resumption) releaseHolds(end snapshot) {
	for _, node := range objectsOf[corev1.Node](end, "Node") {
		if _, held := node.Annotations[api.HoldAnnotation]; !held {
			continue
		}
		join := &api.NodeOperation{ObjectMeta: metav1.ObjectMeta{Name: node.Name + "-return"}}
		join.Spec.Type, join.Spec.Node = api.Join, api.ObjectName(node.Name)
		res.Make(join)
		res.Must(pollEverySecond(res.T.Context(), batchTimeout, func() error {
			now := res.GetNode(node.Name)
			if now.Labels[corev1.LabelNodeExcludeBalancers] == adminLabelValue {
				delete(now.Labels, corev1.LabelNodeExcludeBalancers)
			}
			return errors.Join(res.Is(join, api.PhaseSucceeded, "")(), rig.CheckUnmarked(now))
		}))
	}
}
