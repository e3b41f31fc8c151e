// Package spool keeps marks on disk. A Spool has those that Redis has not taken, a Pool is a folder of
// spools that processes share, and a Log has those that the embedded store has not saved.
package spool

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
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

// Spool is a folder that belongs to one process. It is not safe for concurrent use.
type Spool struct {
	prefix string
	lock   *flock.Flock
	folder numberedFiles
}

// Found is what a folder held when it was opened.
type Found struct {
	Entries []buffer.Entry
	// Damaged says of each unreadable file why it is, and where it has been set aside.
	Damaged []error
}

// Open creates and locks the folder, and reads what is in it.
func Open(dir, prefix string) (*Spool, Found, error) {
	lock, err := LockFolder(dir)
	if errors.Is(err, ErrInUse) {
		return nil, Found{}, fmt.Errorf("--spool %q %w", dir, err)
	}
	if err != nil {
		return nil, Found{}, fmt.Errorf("--spool (WithSpool) cannot be created and locked: %w", err)
	}
	s := &Spool{prefix: prefix, lock: lock, folder: numberedFiles{dir: dir, extension: extension}}
	found, err := s.load()
	if err != nil {
		return nil, Found{}, errors.Join(err, s.Close())
	}
	return s, found, nil
}

// load reads the folder, removes drafts, and sets damaged files aside.
func (s *Spool) load() (found Found, err error) {
	listing, err := os.ReadDir(s.folder.dir)
	if err != nil {
		return found, fmt.Errorf("--spool (WithSpool) cannot be read: %w", err)
	}
	for _, item := range listing {
		path := filepath.Join(s.folder.dir, item.Name())
		digits, suffix, _ := strings.Cut(strings.TrimPrefix(item.Name(), "."), extension)
		isNumbered := s.folder.reserve(digits)
		switch {
		case isNumbered && strings.HasPrefix(item.Name(), ".") && suffix != "":
			// A write was cut short. atomicfile.RemoveDrafts would miss the first release's drafts, which end otherwise.
			err = os.Remove(path)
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
	s.folder.add(path, len(content))
	found.Entries = append(found.Entries, entries...)
	return nil
}

// takeBack loads a file that was set aside, if it is sound. The first release
// sets aside the files whose event names it cannot read.
func (s *Spool) takeBack(path string, found *Found) {
	content, _ := os.ReadFile(path) // what cannot be read does not decode
	if entries, err := decode(s.prefix, content); err == nil {
		s.folder.add(path, len(content))
		found.Entries = append(found.Entries, entries...)
	}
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
	path := s.folder.nextPath()
	s.folder.next++
	err = atomicfile.Write(path, func(file io.Writer) error {
		_, err := file.Write(content)
		return err
	})
	if err != nil {
		return fmt.Errorf("--spool (WithSpool) %q cannot be written: make room on its disk: %w", s.folder.dir, err)
	}
	s.folder.add(path, len(content))
	return nil
}

// Rewrite makes the entries all that the spool holds. The old files go only
// once the new ones are safe.
func (s *Spool) Rewrite(entries []buffer.Entry) error {
	old := s.folder.files
	if err := s.Append(entries); err != nil || len(old) == 0 {
		return err
	}
	removed, err := removeFiles(s.folder.dir, old)
	s.folder.files = s.folder.files[removed:]
	return err
}

// Size returns the number of files and their bytes.
func (s *Spool) Size() (files int, bytes int64) { return len(s.folder.files), s.folder.bytes() }

// Close lets another process have the folder. Calling it twice is harmless.
func (s *Spool) Close() error {
	s.folder.files = nil
	return s.lock.Unlock()
}
