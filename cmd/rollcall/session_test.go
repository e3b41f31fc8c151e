package main

import "testing"

func TestARestartOfTheEmbeddedStoreKeepsASessionsMarksAndNotTheSession(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	s := serve(t, "--data", folder)
	s.expect("started, seq 1", "session", "gateway", "--join", "ann", "--ttl", "1h")
	s.expect("1", "count", "--connected")
	s.stop()

	s = serve(t, "--data", folder)
	s.expect("0", "count", "--connected")
	s.expect("1", "count")
	s.expect("started, seq 1", "session", "gateway")
}
