// Package atomicfile streams into a file that is either whole or as it was.
// Unlike renameio, it builds on Windows too, and leaves no draft outside the file's folder.
package atomicfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Write replaces the file at path with what fill writes, unless fill fails.
// The file is readable by its owner alone, and on disk when Write returns.
func Write(path string, fill func(io.Writer) error) error {
	path = followLinks(path)
	// A rename would put a file in the place of a device or a pipe.
	if old, err := os.Stat(path); err == nil && !old.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), draftPrefix(path))
	if err != nil {
		return err
	}
	err = fill(draft)
	if err == nil {
		err = draft.Sync()
	}
	err = errors.Join(err, draft.Close())
	if err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	return SyncFolder(filepath.Dir(path))
}

// RemoveDrafts deletes what killed processes have left of their writes to path. No Write may be running.
func RemoveDrafts(path string) error {
	path = followLinks(path)
	entries, err := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), draftPrefix(path)) {
			err = errors.Join(err, os.Remove(filepath.Join(filepath.Dir(path), entry.Name())))
		}
	}
	return err
}

// followLinks returns the path that a link leads to, or else the path itself.
func followLinks(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

func draftPrefix(path string) string { return "." + filepath.Base(path) + ".draft-" }

// SyncFolder makes renames, new files and removals survive a power cut.
func SyncFolder(path string) error {
	if runtime.GOOS == "windows" { // where a folder cannot be synced
		return nil
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
