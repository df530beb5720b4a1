package replication

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/nodeops-dev/nodeops/drivers/database"
)

func FuzzNoTagPassesADowngrade(f *testing.F) {
	series := regexp.MustCompile(`^\d+\.\d+`)
	for _, tag := range []string{"8.4.2", "8.0.33-debian", "8.10", "9.1", "8", "latest", "08.4", "8.04", "8.00004", ""} {
		f.Add(tag, uint8(8), uint8(4))
		f.Add(tag, uint8(8), uint8(0))
	}
	f.Fuzz(func(t *testing.T, tag string, major, minor uint8) {
		err := Rules{}.CheckUpgrade(t.Context(), database.Member{Name: "orders-0"}, fmt.Sprintf("%d.%d.1-log", major, minor), tag)
		if err != nil {
			if !strings.Contains(err.Error(), "orders-0") && !strings.Contains(err.Error(), "tag") {
				t.Fatalf("no cause is named: %v", err)
			}
			return
		}
		var toMajor, toMinor float64
		if _, err := fmt.Sscan(strings.Replace(series.FindString(tag), ".", " ", 1), &toMajor, &toMinor); err != nil && len(tag) < 300 {
			t.Fatalf("%q has no series", tag)
		} else if err == nil && (toMajor < float64(major) || (toMajor == float64(major) && toMinor < float64(minor))) {
			t.Fatalf("%d.%d may go to %q", major, minor, tag)
		}
	})
}
