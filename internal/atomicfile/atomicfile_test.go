package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func writing(text string, outcome error) func(io.Writer) error {
	return func(to io.Writer) error {
		_, err := io.WriteString(to, text)
		return errors.Join(err, outcome)
	}
}

func expectAlone(t *testing.T, path, want string) {
	t.Helper()
	entries, _ := os.ReadDir(filepath.Dir(path))
	if got, err := os.ReadFile(path); err != nil || string(got) != want || len(entries) != 1 {
		t.Errorf("the file holds %q (%v) in a folder with %v; want %q alone", got, err, entries, want)
	}
}

func TestAFileIsWholeOrAsItWas(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte("old"), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := Write(path, writing("half", io.ErrUnexpectedEOF)); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a write that failed = %v", err)
	}
	expectAlone(t, path, "old")

	link := filepath.Join(t.TempDir(), "link")
	if err := errors.Join(os.Symlink(path, link), Write(link, writing("new", nil))); err != nil {
		t.Fatal(err)
	}
	expectAlone(t, path, "new")
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v; want it for its owner alone", info, err)
	}

	draft := filepath.Join(filepath.Dir(path), draftPrefix(path)+"1")
	if err := errors.Join(os.WriteFile(draft, nil, 0o600), RemoveDrafts(link)); err != nil {
		t.Fatal(err)
	}
	expectAlone(t, path, "new")
}

func TestOnlyARegularFileIsReplaced(t *testing.T) {
	if err := Write(t.TempDir(), func(io.Writer) error { panic("asked for the content") }); err == nil {
		t.Error("a folder was replaced")
	}
}
