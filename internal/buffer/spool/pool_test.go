package spool

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/testkit"
)

func openPool(t *testing.T, dir string, want ...uint32) *Pool {
	t.Helper()
	p, found := OpenPool(dir, "app")
	t.Cleanup(func() { testkit.Must(t, p.Close()) })
	if got := smallIDs(found); !slices.Equal(got, want) {
		t.Errorf("the pool opened with %v, want %v", got, want)
	}
	return p
}

func TestAPoolCreatesNothingUntilItHasMarks(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "pool")
	p := openPool(t, dir)
	testkit.Must(t, p.Append(nil))
	testkit.Must(t, p.Rewrite(nil))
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
	testkit.Must(t, first.Append(sample("1")))
	testkit.Must(t, second.Append(sample("2")))
	if abandoned, _, err := third.Abandoned(); abandoned != nil || err != nil {
		t.Fatalf("while all run, Abandoned = %v, %v", abandoned, err)
	}
	testkit.Must(t, first.Close())
	testkit.Must(t, second.Close())
	testkit.Must(t, third.Rewrite(sample("3")))

	openPool(t, dir, 1)
	abandoned, found, err := third.Abandoned()
	if err != nil || !slices.Equal(smallIDs(found), []uint32{2}) {
		t.Fatalf("Abandoned = %v, %v", smallIDs(found), err)
	}
	testkit.Must(t, abandoned.Close())
}

func TestASpoolOfALaterReleaseStopsNeitherTheStartNorTheOthers(t *testing.T) {
	dir := t.TempDir()
	testkit.Must(t, os.Mkdir(filepath.Join(dir, "0"), 0o700))
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "0", "000000000000.spool"), sealed(`{"format":99}`), 0o600))
	first := openPool(t, dir)
	testkit.Must(t, first.Append(sample("1")))
	testkit.Must(t, first.Close())
	if _, _, err := openPool(t, dir, 1).Abandoned(); !errors.Is(err, fault.ErrConflict) {
		t.Errorf("Abandoned = %v", err)
	}
}
