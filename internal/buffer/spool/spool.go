// Package spool keeps marks on disk: those that Redis has not taken, and those that the embedded store has not saved.
package spool

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gofrs/flock"

	"github.com/rollcall/rollcall/internal/atomicfile"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/fault"
)

const (
	extension = ".spool"
	// setAside is added to the name of a file that cannot be read.
	setAside = ".damaged"
)

var errInUse = fault.New(fault.ErrConflict, "is in use by another process: give each process a folder of its own")

// Spool is a folder that belongs to one process. It is not safe for concurrent use.
type Spool struct {
	dir, prefix string
	lock        *flock.Flock
	files       []file
	next        uint64
}

// Found is what a folder held when it was opened.
type Found struct {
	Entries []buffer.Entry
	// Damaged says of each unreadable file why it is, and where it has been set aside.
	Damaged []error
}

// Open creates and locks the folder, and reads what is in it.
func Open(dir, prefix string) (*Spool, Found, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, Found{}, fmt.Errorf("--spool (WithSpool) cannot be created: %w", err)
	}
	s := &Spool{dir: dir, prefix: prefix, lock: flock.New(filepath.Join(dir, "lock"))}
	if locked, err := s.lock.TryLock(); err != nil {
		return nil, Found{}, fmt.Errorf("--spool (WithSpool) cannot be locked: %w", err)
	} else if !locked {
		return nil, Found{}, fmt.Errorf("--spool %q %w", dir, errInUse)
	}
	found, err := s.load()
	if err != nil {
		return nil, Found{}, errors.Join(err, s.Close())
	}
	return s, found, nil
}

func (s *Spool) load() (found Found, err error) {
	listing, err := os.ReadDir(s.dir)
	if err != nil {
		return found, fmt.Errorf("--spool (WithSpool) cannot be read: %w", err)
	}
	for _, item := range listing {
		path := filepath.Join(s.dir, item.Name())
		digits, suffix, _ := strings.Cut(strings.TrimPrefix(item.Name(), "."), extension)
		number, numberErr := strconv.ParseUint(digits, 10, 63)
		if numberErr == nil {
			s.next = max(s.next, number+1)
		}
		switch {
		case numberErr == nil && strings.HasPrefix(item.Name(), ".") && suffix != "":
			err = os.Remove(path) // a write that was cut short
		case strings.HasSuffix(item.Name(), extension):
			err = s.loadFile(path, &found)
		case strings.HasSuffix(item.Name(), extension+setAside):
			s.takeBack(path, &found)
		}
		if err != nil {
			return found, fmt.Errorf("spool file %q: %w", path, err)
		}
	}
	return found, nil
}

func (s *Spool) loadFile(path string, found *Found) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	entries, err := decode(s.prefix, content)
	switch {
	case errors.Is(err, fault.ErrConflict):
		return err
	case err != nil:
		found.Damaged = append(found.Damaged, fmt.Errorf("%q: %w", path+setAside, err))
		return os.Rename(path, path+setAside)
	}
	s.adopt(file{path, int64(len(content))}, entries, found)
	return nil
}

// takeBack loads a file that was set aside if it is sound, as one is that fd3c02a could not read for its event names.
func (s *Spool) takeBack(path string, found *Found) {
	content, _ := os.ReadFile(path) // what cannot be read does not decode
	if entries, err := decode(s.prefix, content); err == nil {
		s.adopt(file{path, int64(len(content))}, entries, found)
	}
}

func (s *Spool) adopt(f file, entries []buffer.Entry, found *Found) {
	s.files, found.Entries = append(s.files, f), append(found.Entries, entries...)
}

// Append returns once the entries are on disk, all of them or none.
func (s *Spool) Append(entries []buffer.Entry) error {
	if !s.lock.Locked() {
		return fs.ErrClosed
	}
	if len(entries) == 0 {
		return nil
	}
	content, err := encode(s.prefix, entries)
	if err != nil {
		return err
	}
	path := filepath.Join(s.dir, fmt.Sprintf("%012d%s", s.next, extension))
	s.next++
	err = atomicfile.Write(path, func(file io.Writer) error {
		_, err := file.Write(content)
		return err
	})
	if err != nil {
		return fmt.Errorf("--spool (WithSpool) %q cannot be written: make room on its disk: %w", s.dir, err)
	}
	s.files = append(s.files, file{path, int64(len(content))})
	return nil
}

// Rewrite makes the entries all that the spool holds. The old files go only
// once the new ones are safe.
func (s *Spool) Rewrite(entries []buffer.Entry) error {
	old := len(s.files)
	if err := s.Append(entries); err != nil || old == 0 {
		return err
	}
	return s.removeOldest(old)
}

func (s *Spool) removeOldest(count int) error {
	for range count {
		if err := removeFile(s.files[0].path); err != nil {
			return err
		}
		s.files = s.files[1:]
	}
	return atomicfile.SyncFolder(s.dir)
}

// Size returns the number of files and their bytes.
func (s *Spool) Size() (files int, bytes int64) { return len(s.files), bytesIn(s.files) }

// Close lets another process have the folder. Calling it twice is harmless.
func (s *Spool) Close() error {
	s.files = nil
	return s.lock.Unlock()
}
