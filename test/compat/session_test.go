package compat_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/testenv/sandbox"
)

// session records one story while it runs.
type session struct {
	*storyEnv
	kind       string
	onlyPhases []api.Phase

	mu sync.Mutex
	recording
	// latest is the operation or request as it was last saved, and latestStatus describes its status.
	latest       *unstructured.Unstructured
	latestStatus string
	// lastWaitsForUser is set if the last fixture waits for the user.
	lastWaitsForUser, finished bool
}

// apiInterceptor sits between the controller and the API server. It delays the reply to a
// status write until it has taken a snapshot and answered as the user.
type apiInterceptor struct {
	*recorder
	next http.RoundTripper
}

var (
	scopePattern           = regexp.MustCompile(`story\d\d`)
	operationOrRequestPath = regexp.MustCompile(`/(nodeoperations|nodeoperationrequests)/`)
)

func (t apiInterceptor) RoundTrip(request *http.Request) (*http.Response, error) {
	about := request.URL.Path
	if request.Method == http.MethodPost && path.Base(about) == "nodeoperations" {
		sendable, body, err := peekBody(request)
		if err != nil {
			return nil, err
		}
		request, about = sendable, string(body)
	}
	found, _ := t.sessions.Load(scopePattern.FindString(about))
	rec, _ := found.(*session)
	if rec != nil && rec.shouldFailCall(request.Context(), about) {
		return nil, errors.New("the recorder fails this call on purpose")
	}
	reply, err := t.next.RoundTrip(request)
	if rec == nil || err != nil || request.Method == http.MethodGet || reply.StatusCode != http.StatusOK || !operationOrRequestPath.MatchString(request.URL.Path) {
		return reply, err
	}
	body, err := io.ReadAll(reply.Body)
	if err = errors.Join(err, reply.Body.Close()); err != nil {
		return nil, err
	}
	reply.Body = io.NopCloser(bytes.NewReader(body))
	if err := rec.handleWrite(body); err != nil {
		rec.T.Error(err)
	}
	return reply, nil
}

// shouldFailCall reports whether to fail an API call. Some phases end before they are ever saved,
// so one of their calls fails until the phase has a fixture. about is the path, or the body of a create.
func (rec *session) shouldFailCall(ctx context.Context, about string) bool {
	switch {
	case strings.Contains(about, "/podtemplates/"):
		return rec.wants(api.PhaseValidating) && !rec.has(func(f fixture) bool { return f.Phase.Started() })
	case strings.Contains(about, `"node":"`+rec.Name+`-b"`) && !rec.has(func(f fixture) bool { return slices.Contains(f.Detail, retrying) }):
		// The fixture must have the request's first operation, but not its second.
		return sandbox.Await(ctx, func() error {
			var made api.NodeOperationList
			err := rec.Client.List(ctx, &made, client.HasLabels{api.RequestLabel})
			if !slices.ContainsFunc(made.Items, func(op api.NodeOperation) bool { return strings.HasPrefix(op.Name, rec.Name) }) {
				return errors.Join(errors.New("the first operation has not been made"), err)
			}
			return nil
		}) == nil
	}
	return false
}

func (rec *session) wants(phase api.Phase) bool {
	return rec.onlyPhases == nil || phase.Finished() || slices.Contains(rec.onlyPhases, phase)
}

func (rec *session) has(matches func(fixture) bool) bool {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return slices.ContainsFunc(rec.fixtures, matches)
}

// handleWrite takes an object that the controller has just saved, and answers it as the user. It records
// the first snapshot of each stage, and replaces that with the first in which the object waits for the user.
func (rec *session) handleWrite(body []byte) error {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	written := &unstructured.Unstructured{}
	if err := written.UnmarshalJSON(body); err != nil || rec.finished {
		return err
	}
	ctx, answer := rec.T.Context(), answerTo(written)
	if f := stageOf(written); written.GetKind() == rec.recordedKind(f.Phase) && f.Phase != "" {
		message, _, _ := unstructured.NestedString(written.Object, "status", "message")
		rec.latestStatus = fmt.Sprintf("it is %s: %s", f.stage(), message)
		rec.latest, rec.finished = written, f.Phase.Finished()
		at := slices.IndexFunc(rec.fixtures, func(other fixture) bool { return other.stage() == f.stage() })
		if rec.Provider != "" {
			if err := rec.addProviderFixture(ctx); err != nil {
				return err
			}
		} else if rec.wants(f.Phase) && (at < 0 || (answer != nil && !rec.lastWaitsForUser && at == len(rec.fixtures)-1)) {
			rec.lastWaitsForUser = answer != nil
			if err := rec.addFixture(ctx, f, at); err != nil {
				return err
			}
		}
	}
	if answer == nil {
		return nil
	}
	if err := answer(ctx, rec.Client); !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return err
	}
	return nil
}

// recordedKind returns the kind of object whose status gets a fixture when it is in the phase.
func (rec *session) recordedKind(phase api.Phase) string {
	if rec.endsWithRequest && phase.Finished() {
		return "NodeOperationRequest"
	}
	return rec.kind
}

// addFixture takes the fixture's snapshot and appends it. If replacing is not negative, the fixtures from that index are dropped first.
func (rec *session) addFixture(ctx context.Context, f fixture, replacing int) error {
	var w snapshot
	err := sandbox.Await(ctx, func() (err error) {
		// An upgrade can succeed before its Job's status does. Wait for the Job, because resumed fixtures must match this ending.
		w, err = rec.environment.capture(ctx, rec.Name, rec.db, atOneRevision(rec.Client, rec.Name))
		if err == nil && f.Phase == api.PhaseSucceeded && slices.ContainsFunc(objectsOf[batchv1.Job](w, "Job"), jobUnfinished) {
			err = errors.New("a Job's end has not been counted")
		}
		return err
	})
	if err != nil {
		return err
	}
	f.At = time.Now().UTC().Truncate(time.Second)
	if f.Snapshot, err = json.Marshal(w); replacing >= 0 {
		rec.fixtures = rec.fixtures[:replacing]
	}
	rec.fixtures = append(rec.fixtures, f)
	return err
}

func jobUnfinished(job *batchv1.Job) bool { return job.Status.Succeeded+job.Status.Failed == 0 }

const retrying = "retrying"

// stageOf returns a fixture without its snapshot. The details are the stored facts that change what a handler does.
func stageOf(subject *unstructured.Unstructured) fixture {
	if subject.GetKind() == "NodeOperationRequest" {
		request := decode[api.NodeOperationRequest](subject)
		f := fixture{Phase: request.Status.Phase}
		f.addDetailIf(retrying, request.Status.Reason == api.ReasonRetrying)
		f.addDetailIf("policy", request.Labels[api.PolicyLabel] != "")
		f.addDetailIf("retried", request.Status.ObservedRetry > 0)
		f.addDetailIf("midway", request.Status.Succeeded > 0)
		return f
	}
	op := decode[api.NodeOperation](subject)
	status := op.Status
	f := fixture{Phase: status.Phase}
	if status.Switchover != nil {
		f.addDetailIf(strings.ToLower(string(status.Switchover.Step)), true)
	}
	if status.Cause != nil {
		f.addDetailIf(strings.ToLower(status.Cause.Event), true)
	}
	f.addDetailIf("committed", status.Committed)
	f.addDetailIf("paused", status.PausedAt != nil && status.Phase.Started())
	f.addDetailIf("ahead", status.PreparedAhead)
	f.addDetailIf("gated", status.Reason == api.ReasonGateBlackout || len(status.Gates) > 0)
	f.addDetailIf("delegated", status.Member != nil && status.Member.Operator != nil)
	f.addDetailIf("deleted", op.DeletionTimestamp != nil)
	f.addDetailIf("job", status.Cause == nil && slices.ContainsFunc(status.Hooks, func(hook api.HookRecord) bool { return hook.Job != nil && !hook.Passed }))
	f.addDetailIf("surging", status.Drain != nil && len(status.Drain.SurgingIn) > 0)
	f.addDetailIf("recreated", status.Phase == api.PhaseRecreating && status.Member.Layout.Recreated)
	return f
}

func (f *fixture) addDetailIf(detail string, applies bool) {
	if applies && !f.Phase.Finished() {
		f.Detail = append(f.Detail, detail)
	}
}
