package fleet_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/rollout/fleet"
)

// roll stands in for the API server and the request's reconciler.
type roll struct {
	request  *api.NodeOperationRequest
	children []*api.NodeOperation
}

func newRoll() *roll {
	r := &roll{request: &api.NodeOperationRequest{ObjectMeta: metav1.ObjectMeta{Name: "roll", UID: "roll"}}}
	r.request.Status.Phase = api.PhaseRunning
	return r
}

// attempt adds a child. One that has started has the finalizer.
func (r *roll) attempt(target fleet.Target, retry int32, phase api.Phase) *api.NodeOperation {
	target.Follows = types.UID(fmt.Sprint(retry))
	child := fleet.NewChild(r.request, target, retry)
	child.UID, child.Status.Phase = types.UID(child.Name), phase
	if phase.Started() {
		child.Finalizers = []string{api.Finalizer}
	}
	switch phase {
	case api.PhaseFailed, api.PhaseRollingBack:
		child.Status.Cause = &api.Cause{Event: "Failed", Reason: api.ReasonJobFailed}
	case api.PhaseCancelled:
		child.Status.Cause = &api.Cause{Event: "Cancelled", Reason: api.ReasonCancelled}
	}
	r.children = append(r.children, child)
	return child
}

func (r *roll) delete(children ...*api.NodeOperation) {
	for _, child := range children {
		child.DeletionTimestamp = &metav1.Time{}
	}
	r.children = slices.DeleteFunc(r.children, func(child *api.NodeOperation) bool {
		return child.DeletionTimestamp != nil && len(child.Finalizers) == 0
	})
}

// reconcile fails the test if any of its own writes changes the count of failures.
func (r *roll) reconcile(t *testing.T) {
	t.Helper()
	before := r.failures()
	for range 3 {
		r.request.Status.Failures = fleet.Failures(r.request, r.children)
		for _, edit := range fleet.ChildEdits(r.request, r.children) {
			if edit.Child.Finalizers = nil; edit.Finalizer {
				edit.Child.Finalizers = []string{api.Finalizer}
			}
			if edit.SupersededBy != "" {
				metav1.SetMetaDataAnnotation(&edit.Child.ObjectMeta, api.SupersededAnnotation, edit.SupersededBy)
			}
		}
		if r.delete(); r.failures() != before {
			t.Fatalf("recording took the count of failures from %d to %d", before, r.failures())
		}
	}
}

func (r *roll) failures() int { return int(fleet.CountFailing(fleet.Current(r.request, r.children))) }

func TestAFailureAfterRemovalOutlivesItsOperation(t *testing.T) {
	r := newRoll()
	r.request.Spec.Template.Type = api.Cycle
	child := r.attempt(fleet.Target{Node: "a", UID: "a"}, 0, api.PhaseFailed)
	child.Status.Committed, child.Status.Cause.Phase = true, api.PhaseSettling
	r.delete(child)
	r.reconcile(t)
	if failures := r.request.Status.Failures; len(r.children) > 0 || len(failures) != 1 || !failures[0].AfterRemoval {
		t.Errorf("%d children are left, and the record is %+v", len(r.children), failures)
	}
}

func TestASecondCopyOfAFailedOperationDoesNotCount(t *testing.T) {
	for _, phase := range []api.Phase{api.PhasePending, api.PhaseCancelled} {
		r, target := newRoll(), fleet.Target{Node: "a", UID: "a"}
		first := r.attempt(target, 0, api.PhaseFailed)
		r.reconcile(t)
		if fleet.Duplicate(r.request, first) {
			t.Error("the recorded operation is a duplicate of itself")
		}
		r.delete(first)
		late := r.attempt(target, 0, phase)
		late.UID = "late"
		if r.reconcile(t); !fleet.Duplicate(r.request, late) || r.failures() != 1 {
			t.Errorf("with a copy that is %s, %d targets count as failed, and the record is %+v", phase, r.failures(), r.request.Status.Failures)
		}
		if fleet.Duplicate(r.request, r.attempt(target, 1, api.PhasePending)) {
			t.Error("a retry is a duplicate")
		}
	}
}

func TestDeletingAnAttemptNeverChangesWhetherItsTargetFailed(t *testing.T) {
	const failed, succeeded, cancelled, queued = api.PhaseFailed, api.PhaseSucceeded, api.PhaseCancelled, api.PhasePending
	for name, c := range map[string]struct {
		attempts []api.Phase
		deleted  []int
		// failedBy is the attempt whose failure still counts for the target, or -1.
		failedBy int32
	}{
		"the failed operation":                {[]api.Phase{failed}, []int{0}, 0},
		"a failed retry":                      {[]api.Phase{failed, failed}, []int{1}, 1},
		"a failed retry and the first":        {[]api.Phase{failed, failed}, []int{1, 0}, 1},
		"a queued retry and the first":        {[]api.Phase{failed, queued}, []int{0, 1}, 0},
		"a retry that succeeded":              {[]api.Phase{failed, succeeded}, []int{1}, -1},
		"a second retry that succeeded":       {[]api.Phase{failed, failed, succeeded}, []int{2, 1}, -1},
		"the first, after a successful retry": {[]api.Phase{failed, succeeded}, []int{0}, -1},
		"a retry that someone had cancelled":  {[]api.Phase{failed, cancelled}, []int{1}, -1},
	} {
		for _, atOnce := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, at once=%t", name, atOnce), func(t *testing.T) {
				r := newRoll()
				var made []*api.NodeOperation
				for retry, phase := range c.attempts {
					r.reconcile(t)
					made = append(made, r.attempt(fleet.Target{Node: "a", UID: "a"}, int32(retry), phase))
					made[retry].Spec.Cancel = phase == cancelled
				}
				if !atOnce {
					r.reconcile(t)
				}
				for _, i := range c.deleted {
					r.delete(made[i])
				}
				r.reconcile(t)
				if left := len(c.attempts) - len(c.deleted); len(r.children) != left {
					t.Errorf("%d operations are left, want %d", len(r.children), left)
				}
				failedBy := int32(-1)
				for _, attempt := range fleet.Current(r.request, r.children) {
					if fleet.Failing(attempt) {
						failedBy = fleet.RetryOf(attempt)
					}
				}
				if failedBy != c.failedBy {
					t.Errorf("the target counts as failed by attempt %d, want %d", failedBy, c.failedBy)
				}
			})
		}
	}
}

func TestDeletingARunningRetryLeavesTheTargetFailed(t *testing.T) {
	r := newRoll()
	first := r.attempt(fleet.Target{Node: "a"}, 0, api.PhaseFailed)
	r.reconcile(t)
	r.delete(first, r.attempt(fleet.Target{Node: "a"}, 1, api.PhaseCancelled))
	if r.reconcile(t); r.failures() != 1 || len(r.children) != 0 {
		t.Errorf("%d failures and %d operations are left, want 1 and 0", r.failures(), len(r.children))
	}
}

func TestADeletedFailureKeepsItsTarget(t *testing.T) {
	for _, c := range []struct {
		spec   api.NodeOperationRequestSpec
		target fleet.Target
	}{
		{api.NodeOperationRequestSpec{}, fleet.Target{Node: "a", UID: "uid", Group: "zone-1"}},
		{api.NodeOperationRequestSpec{Count: 9}, fleet.Target{Slot: "7"}},
		{api.NodeOperationRequestSpec{Database: &api.DatabaseTarget{Namespace: "db"}},
			fleet.Target{Member: api.MemberReference{Namespace: "db", Name: "rack-2"}, UID: "set", Group: "rack"}},
	} {
		r := newRoll()
		r.request.Spec = c.spec
		r.delete(r.attempt(c.target, 0, api.PhaseFailed))
		r.reconcile(t)
		r.request.Spec.Retry = 1
		current := fleet.Current(r.request, r.children)
		if len(current) != 1 || fleet.TargetOf(current[0]) != c.target || !fleet.NeedsRetry(r.request, current[0]) {
			t.Fatalf("%+v is not owed a retry; the record is %+v", c.target, r.request.Status.Failures)
		}
		if r.request.Spec.SkipFailed = []api.ObjectName{api.ObjectName(c.target.Key())}; r.failures() != 0 {
			t.Errorf("%+v still counts as failed when it is skipped", c.target)
		}
	}
}

func TestTheRecordOfAFleetOfFailuresIsBounded(t *testing.T) {
	r := newRoll()
	for i := range api.MaxTargets {
		r.attempt(fleet.Target{Node: api.ObjectName(fmt.Sprintf("ip-10-0-0-%d.eu-west-1.compute.internal", i)), UID: types.UID(strings.Repeat("u", 36))}, 0, api.PhaseFailed)
	}
	r.reconcile(t)
	if encoded, _ := json.Marshal(r.request.Status.Failures); len(encoded) > 5<<10 {
		t.Errorf("with nothing deleted, the record takes %d bytes", len(encoded))
	}
	r.delete(slices.Clone(r.children[:300])...)
	if r.reconcile(t); len(r.children) != api.MaxTargets-300 {
		t.Errorf("%d of 300 deletions have ended", api.MaxTargets-len(r.children))
	}
	r.delete(slices.Clone(r.children)...)
	if r.reconcile(t); len(r.request.Status.Failures) != fleet.MaxRecordedFailures || r.failures() != api.MaxTargets {
		t.Errorf("%d are recorded and %d count as failed", len(r.request.Status.Failures), r.failures())
	}
	r.request.Spec.Cancel = true
	for _, edit := range fleet.ChildEdits(r.request, r.children) {
		edit.Child.Finalizers = nil
	}
	if r.delete(); len(r.children) > 0 {
		t.Errorf("%d deletions still wait after a cancel", len(r.children))
	}
}
