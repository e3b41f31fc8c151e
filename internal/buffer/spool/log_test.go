package spool

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/testkit"
)

// openLog checks the small IDs that the folder's log holds.
func openLog(t *testing.T, dir string, want ...uint32) *Log {
	t.Helper()
	log, entries, err := OpenLog(dir)
	testkit.Must(t, err)
	if got := smallIDs(Found{Entries: entries}); !slices.Equal(got, want) {
		t.Errorf("the log holds %v, want %v", got, want)
	}
	return log
}

// twoRecords returns a log file with the users 1 and 2, and the length of its first record.
func twoRecords(t *testing.T) (content []byte, first int) {
	log := openLog(t, t.TempDir())
	testkit.Must(t, log.Append(sample("1")))
	first = int(log.Size())
	testkit.Must(t, log.Append(sample("2")))
	content, err := os.ReadFile(log.folder.files[0].path)
	testkit.Must(t, err)
	return content, first
}

func folderWithLog(t *testing.T, content []byte) string {
	dir := t.TempDir()
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "000000000007.marks"), content, 0o600))
	return dir
}

// Old logs outlive a release.
func TestALogRecordIsASpoolFileWithoutAPrefix(t *testing.T) {
	_, body, _ := strings.Cut(strings.Replace(format1, `"app"`, `""`, 1), "\n")
	openLog(t, folderWithLog(t, append(sealed(body), '\n')), 0, 70000)
}

func TestALogThatACrashHasCutAnywhereKeepsItsWholeRecordsAndGoesOn(t *testing.T) {
	content, first := twoRecords(t)
	for length := first; length < len(content)-1; length += 7 {
		// A power cut can also leave zeros.
		for _, rest := range [][]byte{nil, make([]byte, len(content)-length)} {
			dir := folderWithLog(t, slices.Concat(content[:length], rest))
			testkit.Must(t, openLog(t, dir, 1).Append(sample("3")))
			openLog(t, dir, 1, 3)
		}
	}
}

func TestDamageBeforeALogsLastRecordIsAnError(t *testing.T) {
	content, first := twoRecords(t)
	for at := range first {
		damaged := bytes.Clone(content)
		damaged[at] ^= 1
		if _, _, err := OpenLog(folderWithLog(t, damaged)); err == nil || !strings.Contains(err.Error(), "000000000007.marks") {
			t.Errorf("with byte %d changed, OpenLog = %v", at, err)
		}
	}
}

func TestASaveReplacesOnlyWhatWasLoggedBeforeItAndOnlyIfItSucceeds(t *testing.T) {
	dir, full := t.TempDir(), errors.New("the disk is full")
	log := openLog(t, dir)
	testkit.Must(t, log.Append(sample("1")))
	if err := log.Replace(func() error { return full }); !errors.Is(err, full) {
		t.Errorf("Replace = %v", err)
	}
	log = openLog(t, dir, 1)
	testkit.Must(t, log.Replace(func() error { return log.Append(sample("2")) }))
	log = openLog(t, dir, 2)
	testkit.Must(t, log.Replace(func() error { return nil }))
	if files, _ := os.ReadDir(dir); len(files) != 1 || log.Size() != 0 {
		t.Errorf("%v are left, with %d bytes", files, log.Size())
	}
}
