package spool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gofrs/flock"

	"github.com/rollcall/rollcall/internal/atomicfile"
	"github.com/rollcall/rollcall/internal/fault"
)

// ErrInUse says that another process has locked a folder.
var ErrInUse = fault.New(fault.ErrConflict, "is in use by another process: give each process a folder of its own")

// LockFolder creates a folder that only its owner can read, and locks it against other processes.
// It fails with ErrInUse if one has the lock.
func LockFolder(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !locked {
		return nil, ErrInUse
	}
	return lock, nil
}

// numberedFiles is the files of a spool or a log, each named by a number and an extension.
type numberedFiles struct {
	dir, extension string
	files          []file // oldest first
	next           uint64 // is higher than any number in the folder
}

type file struct {
	path  string
	bytes int64
}

// reserve keeps later files from getting the number that some digits spell. It reports whether they spell one.
func (n *numberedFiles) reserve(digits string) bool {
	number, err := strconv.ParseUint(digits, 10, 63)
	if err == nil {
		n.next = max(n.next, number+1)
	}
	return err == nil
}

// nextPath is the path of the file that has the next number.
func (n *numberedFiles) nextPath() string {
	return filepath.Join(n.dir, fmt.Sprintf("%012d%s", n.next, n.extension))
}

func (n *numberedFiles) add(path string, bytes int) {
	n.files = append(n.files, file{path, int64(bytes)})
}

func (n *numberedFiles) bytes() (total int64) {
	for _, f := range n.files {
		total += f.bytes
	}
	return total
}

// removeFiles removes some files of a folder in order, for good, and returns how many are gone.
func removeFiles(dir string, files []file) (removed int, err error) {
	for i, f := range files {
		if err := os.Remove(f.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return i, err
		}
	}
	return len(files), atomicfile.SyncFolder(dir)
}
