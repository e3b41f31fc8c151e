package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestBackupOfAServerThatHasLostItsDataReplacesNothing(t *testing.T) {
	redistest.Slow(t)
	for _, name := range []string{"nightly", "nightly.gz"} {
		path := filepath.Join(t.TempDir(), name)
		expectBackup := func(marks string) {
			t.Helper()
			if stdout, stderr, code := run(t, "backup", path); code != 0 || !strings.Contains(stdout, "a backup of "+marks) {
				t.Fatalf("backup = %q, exit %d, stderr %q; want %s", stdout, code, stderr, marks)
			}
		}
		startOperatedServer(t, "a")
		expectOutput(t, "accepted 1\n", "mark", "old", "--sync", "--at", time.Now().AddDate(0, 0, -20).Format(time.RFC3339))
		expectBackup("13 marks")
		good, _ := os.ReadFile(path)

		startOperatedServer(t)
		expectFailure(t, "an empty backup replaces nothing", "backup", path)
		expectOutput(t, "accepted 1\n", "mark", "new", "--sync")
		expectFailure(t, "2 days that the server lacks", "backup", path)
		if kept, _ := os.ReadFile(path); !bytes.Equal(kept, good) {
			t.Fatal("the good backup was replaced")
		}

		if _, stderr, code := run(t, "restore", path); code != 0 {
			t.Fatal(stderr)
		}
		expectBackup("16 marks")
		// Within one namespace, an erase may empty the oldest day.
		if _, stderr, code := run(t, "forget", "old"); code != 0 {
			t.Fatal(stderr)
		}
		expectBackup("15 marks")
	}
}

func TestBackupOfAServerThatHasLostMostOfTodayReplacesNothing(t *testing.T) {
	redistest.Slow(t)
	path := filepath.Join(t.TempDir(), "nightly")
	startOperatedServer(t, "a")
	if _, stderr, code := run(t, "backup", path); code != 0 {
		t.Fatal(stderr)
	}
	startOperatedServer(t)
	expectOutput(t, "accepted 1\n", "mark", "new", "--sync")
	expectFailure(t, "1 day that the server lacks", "backup", path)
}

func TestBackupAlwaysCountsItsMarks(t *testing.T) {
	redistest.Slow(t)
	startOperatedServer(t)
	if stdout, _, code := run(t, "backup", filepath.Join(t.TempDir(), "first"), "--json"); code != 0 || !strings.Contains(stdout, `"marks":0`) {
		t.Errorf("a first, empty backup = %q, exit %d", stdout, code)
	}
	startOperatedServer(t, "a")
	if _, stderr, code := run(t, "backup", "-"); code != 0 || !strings.Contains(stderr, "12 marks") {
		t.Errorf("a backup to a pipe says %q, exit %d", stderr, code)
	}
}

func TestRestoreLeavesOutDaysOnlyWithPartial(t *testing.T) {
	redistest.Slow(t)
	path := filepath.Join(t.TempDir(), "nightly")
	startOperatedServer(t, "a")
	expectOutput(t, "accepted 1\n", "mark", "old", "--sync", "--at", time.Now().AddDate(0, 0, -20).Format(time.RFC3339))
	if _, stderr, code := run(t, "backup", path); code != 0 {
		t.Fatal(stderr)
	}

	startOperatedServer(t, "b")
	if _, stderr, code := run(t, "settings", "--keep-days", "10d", "--discard"); code != 0 {
		t.Fatal(stderr)
	}
	expectFailure(t, "--partial", "restore", path)
	expectOutput(t, "active\nb\n", "events")
	stdout, stderr, code := run(t, "restore", path, "--partial")
	for _, want := range []string{"restored 12 marks", "1 of them in days", "since then are unknown"} {
		if code != 0 || !strings.Contains(stdout, want) {
			t.Errorf("restore --partial = %q, exit %d, stderr %q; want %q", stdout, code, stderr, want)
		}
	}
}
