package redistest

import "testing"

// Slow leaves a test out of -short. It is for those that wait for seconds or take over a
// fifth of a second of CPU, since -short has about 40 seconds of that for all of its tests.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("too slow for -short")
	}
}
