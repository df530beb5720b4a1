package controllers

import (
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"

	"github.com/nodeops-dev/nodeops/internal/lease"
)

// leaseTrust is a little less than the 15 seconds after which a standby may take the lease.
const leaseTrust = 13 * time.Second

// leaseFence stops the writes of a leader that was frozen past its lease. On
// waking, client-go lets it work on for ten seconds before it notices, and an
// eviction carries no version that the new leader's work could have outdated.
type leaseFence struct {
	clock clock.PassiveClock
	// renewedAt is when the last renewal that succeeded was sent.
	renewedAt atomic.Pointer[time.Time]
}

func (f *leaseFence) held() bool {
	renewedAt := f.renewedAt.Load()
	return renewedAt != nil && f.clock.Since(*renewedAt) <= leaseTrust
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func (f *leaseFence) wrap(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(request *http.Request) (*http.Response, error) {
		path, now := request.URL.Path, f.clock.Now()
		switch {
		// A standby has callers of /metrics reviewed.
		case request.Method == http.MethodGet, strings.HasSuffix(path, "/tokenreviews"), strings.HasSuffix(path, "/subjectaccessreviews"):
		case strings.Contains(path, "/apis/coordination.k8s.io/"):
			reply, err := next.RoundTrip(request)
			if err == nil && reply.StatusCode < http.StatusMultipleChoices {
				f.renewedAt.Store(&now)
			}
			return reply, err
		default:
			if !f.held() {
				return nil, lease.ErrLapsed
			}
		}
		return next.RoundTrip(request)
	})
}
