package redistest

import "testing"

// Slow leaves a test out of -short. It is for those that take about a second or more.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("too slow for -short")
	}
}
