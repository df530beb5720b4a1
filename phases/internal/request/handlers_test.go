package request_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/rollout/admission"
	"github.com/nodeops-dev/nodeops/internal/rollout/check"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
	"github.com/nodeops-dev/nodeops/phases/request"
)

var now = time.Date(2026, time.January, 1, 12, 0, 0, 0, time.UTC)

// stepCase is one step of the request "roll", in a cluster with the nodes a, b and c.
type stepCase struct {
	// spec and status are YAML fields of the request. Its template is a Drain, unless spec has another.
	spec, status string
	// children gives the YAML fields of the operation on each node.
	children map[string]string
	objects  []client.Object
	// tainted are the nodes that have the request's taint.
	tainted []string
	// staleCache hides the operations and nodes from the cache.
	staleCache, frozen, deleted bool
	queue                       admission.Queue
	// results are those of the health checks, and approved the numbers of the approved stages.
	results  []check.Result
	approved []int32
	// writeErr is returned by every write.
	writeErr error

	// want is a prefix of "PHASE REASON: MESSAGE" after the step.
	want string
	// writes are sorted, as in "cancel a, create b, taint c".
	writes string
	check  func(*request.Request, fsm.Result[v1alpha1.Phase]) bool
}

const (
	queued    = "spec: {queued: true}"
	running   = "status: {phase: Draining, drain: {}}"
	succeeded = "status: {phase: Succeeded}"
	failed    = "status: {phase: Failed}"
)

var errForbidden = apierrors.NewForbidden(corev1.Resource("nodes"), "a", errors.New("denied"))

var errExists = apierrors.NewAlreadyExists(v1alpha1.GroupVersion.WithResource("nodeoperations").GroupResource(), "a")

// namesake returns an operation with the name that the request gives to its operation on node a.
func namesake(owned bool) *v1alpha1.NodeOperation {
	op := fleet.NewChild(&v1alpha1.NodeOperationRequest{ObjectMeta: metav1.ObjectMeta{Name: "roll", UID: "roll"}}, fleet.Target{Node: "a", UID: "a"}, 0)
	if !owned {
		op.OwnerReferences = nil
	}
	return op
}

func decode[T any](t *testing.T, into *T, fields string) *T {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), into); err != nil {
		t.Fatal(err)
	}
	return into
}

func (c stepCase) nodes() (nodes []client.Object) {
	for _, name := range []string{"a", "b", "c"} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		if slices.Contains(c.tainted, name) {
			node.Spec.Taints = []corev1.Taint{{Key: v1alpha1.SteerTaint, Value: "roll", Effect: corev1.TaintEffectPreferNoSchedule}}
		}
		nodes = append(nodes, node)
	}
	return nodes
}

// recordWrites returns interceptors that describe each write in the list.
func (c stepCase) recordWrites(writes *[]string) interceptor.Funcs {
	var mu sync.Mutex
	record := func(operationVerb string, object client.Object) error {
		mu.Lock()
		defer mu.Unlock()
		if op, is := object.(*v1alpha1.NodeOperation); is {
			*writes = append(*writes, operationVerb+" "+fleet.TargetOf(op).Key())
		} else if len(object.(*corev1.Node).Spec.Taints) > 0 {
			*writes = append(*writes, "taint "+object.GetName())
		} else {
			*writes = append(*writes, "untaint "+object.GetName())
		}
		return c.writeErr
	}
	return interceptor.Funcs{
		Create: func(_ context.Context, _ client.WithWatch, object client.Object, _ ...client.CreateOption) error {
			return record("create", object)
		},
		Patch: func(ctx context.Context, server client.WithWatch, object client.Object, patch client.Patch, options ...client.PatchOption) error {
			verb := "cancel"
			if op, is := object.(*v1alpha1.NodeOperation); is && len(op.Spec.OverrideGates) > 0 {
				verb = fmt.Sprint("override ", op.Spec.OverrideGates)
			}
			if err := record(verb, object); err != nil {
				return err
			}
			return server.Patch(ctx, object, patch, options...)
		},
	}
}

func (c stepCase) run(t *testing.T, phase v1alpha1.Phase) {
	object := &v1alpha1.NodeOperationRequest{ObjectMeta: metav1.ObjectMeta{Name: "roll", UID: "roll"}}
	object.Spec.Template.Type, object.Status.Phase = v1alpha1.Drain, phase
	decode(t, &object.Spec, c.spec)
	decode(t, &object.Status, c.status)
	if c.deleted {
		object.DeletionTimestamp = &metav1.Time{Time: now}
	}
	r := &request.Request{Object: object, Summary: object.Status.Summary.DeepCopy(), Frozen: c.frozen, Queue: c.queue, CheckResults: c.results, Now: now}
	for _, stage := range c.approved {
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, v1alpha1.StageApprovalAnnotation(stage), "true")
	}
	objects := append(c.nodes(), c.objects...)
	for node, fields := range c.children {
		child := fleet.NewChild(object, fleet.Target{Node: v1alpha1.ObjectName(node), UID: types.UID(node)}, 0)
		child.Name, child.Spec.Queued = "op-"+node, false
		r.Children, objects = append(r.Children, decode(t, child, fields)), append(objects, child)
	}

	scheme, schemes := runtime.NewScheme(), runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, v1alpha1.AddToScheme)
	if err := schemes.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	var writes []string
	live := fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).WithInterceptorFuncs(c.recordWrites(&writes)).Build()
	deps := request.Deps{Cache: live, Live: live, Namespace: "nodeops-system"}
	if c.staleCache {
		deps.Cache, r.Children = fake.NewClientBuilder().WithScheme(scheme).Build(), nil
	}
	table, err := request.NewTable(deps)
	if err != nil {
		t.Fatal(err)
	}

	result := table.Step(t.Context(), clocktesting.NewFakePassiveClock(now), fsm.State[v1alpha1.Phase]{Phase: phase, Since: now}, fsm.Controls[v1alpha1.Phase]{}, r)
	if got := fmt.Sprintf("%s %s: %s", result.State.Phase, result.State.Report.Reason, result.State.Report.Message); !strings.HasPrefix(got, c.want) {
		t.Errorf("got %q, want %q", got, c.want)
	}
	if slices.Sort(writes); strings.Join(writes, ", ") != c.writes {
		t.Errorf("the writes are %q, want %q", writes, cmp.Or(c.writes, "none"))
	}
	if c.check != nil && !c.check(r, result) {
		t.Errorf("unexpected summary %+v, or result %+v", *r.Summary, result)
	}
}

func runCases(t *testing.T, phase v1alpha1.Phase, cases map[string]stepCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { c.run(t, phase) })
	}
}
