package spool

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rollcall/rollcall/internal/fault"
)

func openPool(t *testing.T, dir string, want ...uint32) *Pool {
	t.Helper()
	p, found := OpenPool(dir, "app")
	t.Cleanup(func() { must(t, p.Close()) })
	if got := smallIDs(found); !slices.Equal(got, want) {
		t.Errorf("the pool opened with %v, want %v", got, want)
	}
	return p
}

func TestAPoolCreatesNothingUntilItHasMarks(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "pool")
	p := openPool(t, dir)
	must(t, p.Append(nil))
	must(t, p.Rewrite(nil))
	if abandoned, _, err := p.Abandoned(); abandoned != nil || err != nil {
		t.Errorf("Abandoned = %v, %v", abandoned, err)
	}
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder exists (%v)", err)
	}
}

func TestProcessesOfAPoolLeaveEachOthersMarksAloneUntilOneEnds(t *testing.T) {
	dir := t.TempDir()
	first, second, third := openPool(t, dir), openPool(t, dir), openPool(t, dir)
	must(t, first.Append(sample("1")))
	must(t, second.Append(sample("2")))
	if abandoned, _, err := third.Abandoned(); abandoned != nil || err != nil {
		t.Fatalf("while all run, Abandoned = %v, %v", abandoned, err)
	}
	must(t, first.Close())
	must(t, second.Close())
	must(t, third.Rewrite(sample("3")))

	openPool(t, dir, 1)
	abandoned, found, err := third.Abandoned()
	if err != nil || !slices.Equal(smallIDs(found), []uint32{2}) {
		t.Fatalf("Abandoned = %v, %v", smallIDs(found), err)
	}
	must(t, abandoned.Close())
}

func TestASpoolOfALaterReleaseStopsNeitherTheStartNorTheOthers(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "0"), 0o700))
	must(t, os.WriteFile(filepath.Join(dir, "0", "000000000000.spool"), sealed(`{"format":99}`), 0o600))
	first := openPool(t, dir)
	must(t, first.Append(sample("1")))
	must(t, first.Close())
	if _, _, err := openPool(t, dir, 1).Abandoned(); !errors.Is(err, fault.ErrConflict) {
		t.Errorf("Abandoned = %v", err)
	}
}
