package crash_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

// moment is on which side of a write the controller dies.
type moment string

const (
	// before lets its writes through, and kills it as it is about to send the next.
	before moment = "before"
	// after kills it once its last write has landed, and before it hears so.
	after moment = "after"
)

var errDead = errors.New("the controller has been killed")

// fuse is one life's connection to the API server. Once it has blown, nothing gets through.
type fuse struct {
	next http.RoundTripper
	// scope hides other scenes' operations, so that all scenes can share one cluster.
	scope   string
	inspect func(request *http.Request, body []byte)

	when  moment
	blown chan struct{}

	mu   sync.Mutex
	left int
}

func (f *fuse) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	resource := path.Base(request.URL.Path)
	ours := resource == "nodeoperations" || resource == "nodeoperationrequests" || resource == "nodeoperationpolicies" || resource == "databaseclusters"
	if request.Method == http.MethodGet || request.URL.Query().Has("dryRun") {
		// Seeing another scene's node and not its operation, a life would spend its one write on lowering MaintenancePlanned.
		if ours || (resource == "nodes" && request.URL.Query().Get("labelSelector") == "") {
			query := request.URL.Query()
			query.Set("labelSelector", rig.ScopeLabel+"="+f.scope)
			request.URL.RawQuery = query.Encode()
		}
		if f.dead() {
			return nil, errDead
		}
		return f.next.RoundTrip(request)
	}
	if strings.Contains(request.URL.Path, "/events") {
		return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody, Request: request}, nil
	}
	body, err := io.ReadAll(request.Body)
	if err == nil && ours {
		body, err = f.label(body)
	}
	if err != nil {
		return nil, err
	}
	request.Body, request.ContentLength, request.GetBody = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	return f.write(request, body)
}

func (f *fuse) write(request *http.Request, body []byte) (*http.Response, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.dead() {
		return nil, errDead
	}
	if f.left == 0 {
		close(f.blown)
		return nil, errDead
	}
	f.inspect(request, body)
	reply, err := f.next.RoundTrip(request)
	// A write that is refused changes nothing, and dying of it would never end.
	if err != nil || reply.StatusCode >= http.StatusBadRequest {
		return reply, err
	}
	if f.left--; f.left == 0 && f.when == after {
		close(f.blown)
		return nil, errors.Join(errDead, reply.Body.Close())
	}
	return reply, nil
}

func (f *fuse) dead() bool {
	select {
	case <-f.blown:
		return true
	default:
		return false
	}
}

func (f *fuse) label(body []byte) ([]byte, error) {
	var object unstructured.Unstructured
	if err := object.UnmarshalJSON(body); err != nil {
		return nil, err
	}
	if err := unstructured.SetNestedField(object.Object, f.scope, "metadata", "labels", rig.ScopeLabel); err != nil {
		return nil, err
	}
	return json.Marshal(object.Object)
}
