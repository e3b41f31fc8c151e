package redistest

import (
	"testing"
	"time"
)

const pollInterval = 10 * time.Millisecond

// Eventually polls check until it returns nil, and fails the test with its
// last error once within has passed. It is for waiting on real servers, which
// the fake clock of testing/synctest cannot do.
func Eventually(t testing.TB, within time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(within)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("still failing after %v: %v", within, err)
		}
		time.Sleep(pollInterval)
	}
}
