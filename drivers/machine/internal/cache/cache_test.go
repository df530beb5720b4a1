package cache

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAValueIsSharedUntilItExpiresOrIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, fetches := New[int](time.Second), 0
		expect := func(when string, want int) {
			t.Helper()
			got, err := c.Get(t.Context(), "key", func() (int, error) { fetches++; return fetches, nil })
			if err != nil || got != want {
				t.Errorf("%s: got fetch %d, %v, want fetch %d", when, got, err, want)
			}
		}
		_, _ = c.Get(t.Context(), "key", func() (int, error) { return 0, errors.New("down") })
		expect("after an error", 1)
		expect("at once", 1)
		time.Sleep(time.Second)
		expect("expired", 2)

		c.Forget("key")
		_, _ = c.Get(t.Context(), "key", func() (int, error) {
			c.Forget("key") // a write overtakes this read
			return -1, nil
		})
		expect("forgotten during the fetch", 3)
	})
}
