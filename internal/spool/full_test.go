//go:build linux || darwin

package spool

import (
	"errors"
	"slices"
	"syscall"
	"testing"
)

func TestAFullDiskIsAnErrorAndCostsNothingThatWasSaved(t *testing.T) {
	dir := t.TempDir()
	s, _ := open(t, dir)
	must(t, s.Append(sample("1")))

	var normal syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &normal))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 50, Max: normal.Max}))
	appendErr, rewriteErr := s.Append(sample("2")), s.Rewrite(sample("1", "2"))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &normal))
	if !errors.Is(appendErr, syscall.EFBIG) || !errors.Is(rewriteErr, syscall.EFBIG) {
		t.Errorf("Append = %v, Rewrite = %v", appendErr, rewriteErr)
	}

	must(t, s.Close())
	if _, found := open(t, dir); !slices.Equal(smallIDs(found), []uint32{1}) || len(found.Damaged) > 0 {
		t.Errorf("found %v and %v", smallIDs(found), found.Damaged)
	}
}
