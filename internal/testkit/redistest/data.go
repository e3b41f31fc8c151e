package redistest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// SharedData returns the path of ../shared/data/<name>, seen from the repository's
// root. The data sets are not part of the repository, so the test is skipped
// when the file is absent.
func SharedData(t testing.TB, name string) string {
	t.Helper()
	Slow(t)
	path := filepath.Join(Root(t), "..", "shared", "data", name)
	switch _, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		// scripts/test.sh knows this skip by its wording.
		t.Skipf("needs ../shared/data/%s", name)
	case err != nil:
		t.Fatal(err)
	}
	return path
}

// Root returns the repository's top folder, from any of its modules.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.work")); err == nil {
			return dir
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			t.Fatal("no go.work in or above the working directory")
		}
		dir = parent
	}
}
