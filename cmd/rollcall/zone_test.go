package main

import "testing"

func TestADataFolderChangesItsZoneUntilItHasMarks(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	serve(t, "--data", folder).stop()

	s := serve(t, "--data", folder, "--zone", "Asia/Kolkata")
	s.expect("accepted 1", "mark", "1", "--sync")
	s.kill() // so that the mark is only in the log
	launch(t, "--data", folder, "--zone", "UTC").expectExit(1, "--zone is UTC", "Asia/Kolkata")

	s = serve(t, "--data", folder, "--zone", "Asia/Calcutta")
	s.expect("zone,keep_minutes,keep_hours,keep_days,format Asia/Kolkata,2h,8d,400d,2", "settings", "--csv")
	s.expect("1", "list", "--period", "today")
}
