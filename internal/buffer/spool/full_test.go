//go:build linux || darwin

package spool

import (
	"errors"
	"slices"
	"syscall"
	"testing"

	"github.com/rollcall/rollcall/internal/testkit"
)

func withFilesUpTo(t *testing.T, bytes int64, write func()) {
	var normal syscall.Rlimit
	testkit.Must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &normal))
	testkit.Must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(bytes), Max: normal.Max}))
	write()
	testkit.Must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &normal))
}

func TestTheLogGoesOnAfterAFullDisk(t *testing.T) {
	dir := t.TempDir()
	log := openLog(t, dir)
	testkit.Must(t, log.Append(sample("1")))
	var err error
	withFilesUpTo(t, log.Size()+50, func() { err = log.Append(sample("2")) })
	if !errors.Is(err, syscall.EFBIG) {
		t.Errorf("Append = %v", err)
	}
	testkit.Must(t, log.Append(sample("3")))
	openLog(t, dir, 1, 3)
}

func TestAFullDiskIsAnErrorAndCostsNothingThatWasSaved(t *testing.T) {
	dir := t.TempDir()
	s, _ := open(t, dir)
	testkit.Must(t, s.Append(sample("1")))

	var appendErr, rewriteErr error
	withFilesUpTo(t, 50, func() { appendErr, rewriteErr = s.Append(sample("2")), s.Rewrite(sample("1", "2")) })
	if !errors.Is(appendErr, syscall.EFBIG) || !errors.Is(rewriteErr, syscall.EFBIG) {
		t.Errorf("Append = %v, Rewrite = %v", appendErr, rewriteErr)
	}

	testkit.Must(t, s.Close())
	if _, found := open(t, dir); !slices.Equal(smallIDs(found), []uint32{1}) || len(found.Damaged) > 0 {
		t.Errorf("found %v and %v", smallIDs(found), found.Damaged)
	}
}
