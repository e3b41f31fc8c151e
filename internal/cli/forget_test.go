package cli

import "testing"

func TestForgetSaysWhenItDidNotKnowSomeOfTheIDs(t *testing.T) {
	startServer(t)
	expectOutput(t, "accepted 1\n", "mark", "ann")
	expectNote(t, "knew 0 of 1 ID", true, "forget", "nobody-here")
	expectNote(t, "knew", false, "forget", "ann")
}
