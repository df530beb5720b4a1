package freshness_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeops-dev/nodeops/internal/kube/freshness"
)

func TestListScansOnlyASmallOrAQuietCollection(t *testing.T) {
	for name, c := range map[string]struct {
		objects          int64
		latency, catchUp time.Duration
		wantVersions     []string
	}{
		"small": {objects: 10, wantVersions: []string{""}},
		"large": {objects: 9000, wantVersions: []string{"7"}},
		"quiet": {objects: 9000, catchUp: time.Minute, wantVersions: []string{"7", ""}},
		"busy":  {objects: 9000, latency: time.Second, catchUp: 3 * time.Second, wantVersions: []string{"7"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var versions []string
			err := freshness.List(t.Context(), func() (metav1.ListInterface, error) {
				time.Sleep(c.latency)
				return &metav1.ListMeta{ResourceVersion: "7", RemainingItemCount: &c.objects}, nil
			}, func(ctx context.Context, version string) error {
				if versions = append(versions, version); version != "" {
					select {
					case <-ctx.Done():
					case <-time.After(c.catchUp):
					}
				}
				return ctx.Err()
			})
			if err != nil || !slices.Equal(versions, c.wantVersions) {
				t.Errorf("%s: listed at the versions %q (%v), want %q", name, versions, err, c.wantVersions)
			}
		})
	}
}
