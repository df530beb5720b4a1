package admitter

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/controllers/internal/base"
	"github.com/nodeops-dev/nodeops/internal/node/marks"
	"github.com/nodeops-dev/nodeops/internal/rollout/admission"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
)

func TestAGrantWakesItsOperationOnce(t *testing.T) {
	wakes := 0
	a := New(base.Env{}, admission.Limits{}, nil, func(string) { wakes++ }, nil)
	op := &v1alpha1.NodeOperation{}
	for _, pass := range []struct {
		what, wanted string
		locks        []string
		wakes        int
	}{
		{"admitted", "", []string{"node/a"}, 1},
		{"running", "", []string{"node/a"}, 0},
		{"wanting a lock that is taken", "database/b", []string{"node/a"}, 0},
		{"granted that lock", "database/b", []string{"node/a", "database/b"}, 1},
		{"yet to save it", "database/b", []string{"database/b", "node/a"}, 0},
	} {
		wakes, op.Status.WantedLock = 0, pass.wanted
		a.grants = grants{"uid": {Name: "op", UID: "uid", Locks: pass.locks}}
		a.publish(&view{operations: map[types.UID]*v1alpha1.NodeOperation{"uid": op}}, admission.Decision{})
		if wakes != pass.wakes {
			t.Errorf("%s, it was woken %d times, want %d", pass.what, wakes, pass.wakes)
		}
	}
}

func TestARequeuedCycleDoesNotWaitForItsOwnReplacement(t *testing.T) {
	op := &v1alpha1.NodeOperation{ObjectMeta: metav1.ObjectMeta{Name: "cycle", UID: "cycle"}}
	op.Spec.Type, op.Spec.Node, op.Status.Phase = v1alpha1.Cycle, "old", v1alpha1.PhaseRequeued
	for cordoned, starts := range map[string]int{"new": 1, "other": 0} {
		op.Status.Replacement = &v1alpha1.Replacement{NodeIdentity: v1alpha1.NodeIdentity{Name: "new"}}
		v := &view{operations: map[types.UID]*v1alpha1.NodeOperation{op.UID: op}}
		v.MaxUnavailable, v.Nodes = 1, map[string]admission.Node{"old": {Ready: true}, cordoned: {Ready: true, Cordoned: true}}
		v.markSpares()
		addWaiting(v, []*v1alpha1.NodeOperation{op}, nil)
		if decision := admission.Decide(v.Snapshot); len(decision.Start) != starts {
			t.Errorf("with node %s cordoned: %+v", cordoned, decision)
		}
	}
}

func TestANodeIsReadAfterItsOperationUnlessTheCacheHasTheHold(t *testing.T) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Node{})
	for name, c := range map[string]struct {
		ended  v1alpha1.Phase
		heldBy types.UID
		read   bool
	}{
		"its hold is cached":        {v1alpha1.PhaseSucceeded, "op", false},
		"no hold is cached":         {v1alpha1.PhaseSucceeded, "", true},
		"an older hold is cached":   {v1alpha1.PhaseSucceeded, "older", true},
		"it failed after that hold": {v1alpha1.PhaseFailed, "op", true},
	} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
		if c.heldBy != "" {
			node.Annotations = map[string]string{v1alpha1.HoldAnnotation: marks.Hold{Cause: marks.Drained, Owner: marks.Owner{Operation: "op", UID: c.heldBy}}.Encode()}
		}
		cluster := fake.NewClientBuilder().WithScheme(scheme).WithObjects(node).Build()
		a := New(base.Env{Cache: cluster, Live: cluster}, admission.Limits{}, nil, nil, nil)
		a.grants = grants{"op": {Name: "op", UID: "op", Node: "a"}}
		op := &v1alpha1.NodeOperation{ObjectMeta: metav1.ObjectMeta{UID: "op"}}
		op.Spec.Node, op.Status.Phase = "a", c.ended
		err := a.reviewGrants(t.Context(), map[types.UID]*v1alpha1.NodeOperation{"op": op})
		if read := a.newerNodes["a"] != nil; err != nil || read != c.read || len(a.grants) > 0 {
			t.Errorf("%s: read the node: %t, want %t; %d grants left (%v)", name, read, c.read, len(a.grants), err)
		}
	}
}

func FuzzAGarbledGrantHidesNoOther(f *testing.F) {
	const good = `{"operation":"op","type":"Drain","node":"a","locks":["node/a"]}`
	for _, seed := range []string{good, "", "null", "{}", `{"operation":"x","locks":1}`, `{"operation":"x","UID":"good"}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, entry string) {
		stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: ConfigMapName}, Data: map[string]string{"good": good, "odd": entry}}
		scheme := runtime.NewScheme()
		scheme.AddKnownTypes(corev1.SchemeGroupVersion, stored)
		l := &grantStore{live: fake.NewClientBuilder().WithScheme(scheme).WithObjects(stored).Build(), namespace: "ns"}
		loaded, err := l.load(t.Context())
		if err != nil || loaded["good"] == nil || !slices.Equal(loaded["good"].Locks, []string{"node/a"}) {
			t.Fatalf("got %v, %v", loaded, err)
		}
		if err := l.save(t.Context(), loaded, false); err != nil {
			t.Fatal(err)
		}
		if again, err := l.load(t.Context()); err != nil || !cmp.Equal(loaded, again) {
			t.Fatalf("it reads back otherwise (%v): %s", err, cmp.Diff(loaded, again))
		}
	})
}

func TestNothingStartsBesideARetryThatMayBeAboutToFail(t *testing.T) {
	request := &v1alpha1.NodeOperationRequest{ObjectMeta: metav1.ObjectMeta{Name: "roll", UID: "roll"}}
	request.Spec.Template.Type = v1alpha1.Cycle
	for retry, starts := range map[int32]int{0: 1, 1: 0} {
		v := &view{requests: map[string]*v1alpha1.NodeOperationRequest{"roll": request}}
		v.Nodes, v.Requests = map[string]admission.Node{"next": {Ready: true}}, map[string]*admission.Request{"roll": {Concurrency: 1}}
		addWaiting(v, []*v1alpha1.NodeOperation{
			fleet.NewChild(request, fleet.Target{Node: "gone", UID: "gone"}, retry), fleet.NewChild(request, fleet.Target{Node: "next"}, 0),
		}, map[types.UID]bool{"roll": true})
		if decision := admission.Decide(v.Snapshot); len(decision.Start) != starts {
			t.Errorf("beside attempt %d: %+v", retry, decision)
		}
	}
}

func TestASecondCopyOfAFailedOperationDoesNotStart(t *testing.T) {
	request := &v1alpha1.NodeOperationRequest{ObjectMeta: metav1.ObjectMeta{Name: "roll", UID: "roll"}}
	child := fleet.NewChild(request, fleet.Target{Node: "a"}, 0)
	child.UID = "second"
	for failed, starts := range map[string]int{"another": 1, child.Name: 0} {
		request.Status.Failures = []v1alpha1.FailedOperation{{Name: failed, UID: "first"}}
		v := &view{requests: map[string]*v1alpha1.NodeOperationRequest{"roll": request}}
		v.Nodes, v.Requests = map[string]admission.Node{"a": {Ready: true}}, map[string]*admission.Request{"roll": {Concurrency: 1}}
		addWaiting(v, []*v1alpha1.NodeOperation{child}, map[types.UID]bool{"roll": true})
		if decision := admission.Decide(v.Snapshot); len(decision.Start) != starts {
			t.Errorf("after the failure of %s: %+v", failed, decision)
		}
	}
}
