package main

import (
	"testing"
	"time"
)

func TestAMarkForADateOutlivesAKillAndASaveOfTheDataFolder(t *testing.T) {
	t.Parallel()
	dir, date := t.TempDir(), time.Now().UTC().AddDate(0, 0, -2).Format(time.DateOnly)
	// Here the date's midnight in UTC is on the day before.
	s := serveIn(t, dir, "--zone", "America/Los_Angeles")
	s.expect("accepted 2", "mark", "7", "ann", "--on", date, "--sync")
	s.expectRefusal("bad_request", "mark", "8", "--on", date, "--at", time.Now().Format(time.RFC3339))
	s.kill()

	s = serveIn(t, dir)
	s.expect("7 ann", "list", "--period", date)
	s.stop()

	s = serveIn(t, dir)
	s.expect("7 ann", "list", "--period", date)
	s.expect("0", "count", "--from", date+"T12:00:00Z", "--to", date+"T13:00:00Z")
}
