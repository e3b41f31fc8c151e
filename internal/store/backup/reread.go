package backup

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"os"
)

// rereadable makes a backup readable a second time. Its last frames can name erased
// users, so all of it has to be read before any is merged.
type rereadable struct {
	// first is the backup for its first reading.
	first io.Reader
	// original is set if the caller's reader can itself be read again.
	original io.ReaderAt

	small []byte
	file  *os.File // once the backup has outgrown small
	err   error    // stays, since a read that gets all its bytes drops the error
}

const mostStagedInMemory = 4 << 20

func newRereadable(r io.Reader) *rereadable {
	type seekableFile interface {
		io.ReaderAt
		io.Seeker
	}
	if file, isFile := r.(seekableFile); isFile {
		if start, err := file.Seek(0, io.SeekCurrent); err == nil { // or else it is a pipe
			return &rereadable{first: r, original: io.NewSectionReader(file, start, math.MaxInt64)}
		}
	}
	s := &rereadable{}
	s.first = io.TeeReader(r, s)
	return s
}

// Write keeps what the first reading has passed.
func (s *rereadable) Write(more []byte) (int, error) {
	s.small = append(s.small, more...)
	if len(s.small) >= mostStagedInMemory {
		s.spill()
	}
	return len(more), s.err
}

func (s *rereadable) spill() {
	var err error
	if s.file == nil && s.err == nil {
		s.file, err = os.CreateTemp("", "rollcall-restore-")
		if err == nil {
			// Removing it at once means that a crash leaves no IDs behind. Windows refuses until it is closed.
			_ = os.Remove(s.file.Name())
		}
	}
	if s.file != nil {
		_, err = s.file.Write(s.small)
	}
	s.small = s.small[:0]
	if err != nil {
		s.err = fmt.Errorf("a stream of over %d MiB is kept in a temporary file while it is checked: "+
			"set TMPDIR to a folder with room for it: %w", mostStagedInMemory>>20, err)
	}
}

// again returns the backup, once the first reading has ended.
func (s *rereadable) again() (io.ReaderAt, error) {
	switch {
	case s.original != nil:
		return s.original, nil
	case s.file == nil:
		return bytes.NewReader(s.small), s.err
	}
	s.spill()
	s.small = nil
	return s.file, s.err
}

func (s *rereadable) close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}
