package main

import (
	"strings"
	"testing"
)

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

func TestAZoneWithAReversedSignIsShownWithItsOffset(t *testing.T) {
	t.Parallel()
	s := serve(t, "--ephemeral", "--zone", "Etc/GMT+8")
	table, err := s.client("settings")
	if err != nil || !strings.Contains(table, "Etc/GMT+8 is now at UTC-08:00") {
		t.Errorf("settings prints %q, %v", table, err)
	}
	s.expect(`{"zone":"Etc/GMT+8","keep_minutes":"2h","keep_hours":"8d","keep_days":"400d","format":2,"utc_offset":"UTC-08:00"}`, "settings", "--json")
	if !strings.Contains(s.log(), "UTC-08:00") {
		t.Errorf("the log is %s", s.log())
	}
}

func TestServeRefusesAZoneOrRetentionThatWouldBeMisread(t *testing.T) {
	t.Parallel()
	launch(t, "--ephemeral", "--zone", "UTC+8").expectExit(2, "Etc/GMT-8")
	launch(t, "--ephemeral", "--keep-days", "12m").expectExit(1, "m is minutes", "365d")
	launch(t, "--ephemeral", "--keep-hours", "3m").expectExit(1, "m is minutes", "92d")
}
