package spool

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/rollcall/rollcall/internal/atomicfile"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/fault"
)

const (
	logExtension = ".marks"
	// anyPrefix is what a log's records name, since a data folder opens under any prefix.
	anyPrefix = ""
)

// recordStart matches a record's first line, also if the line break before it is damaged.
var recordStart = regexp.MustCompile(`rollcall-spool [0-9a-f]{16}\n`)

// Log holds the marks that have reached a store in memory since that store was last saved. It is a
// row of numbered files, to the last of which each flush appends what a spool file would hold,
// and a line break. The caller locks the folder. It is safe for concurrent use.
type Log struct {
	dir string

	mu    sync.Mutex
	files []file
	next  uint64
}

// OpenLog returns the marks that the folder's log holds, and begins a new file.
// It passes over a last record that a crash has cut short, but fails at any other damage.
func OpenLog(dir string) (*Log, []buffer.Entry, error) {
	listing, err := os.ReadDir(dir)
	if err != nil {
		return nil, nil, err
	}
	l := &Log{dir: dir}
	var entries []buffer.Entry
	for _, item := range listing {
		digits, isLog := strings.CutSuffix(item.Name(), logExtension)
		number, err := strconv.ParseUint(digits, 10, 63)
		if !isLog || err != nil {
			continue
		}
		path := filepath.Join(dir, item.Name())
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, nil, err
		}
		found, err := decodeLog(content)
		if err != nil {
			return nil, nil, fmt.Errorf("%q is left as it is (to start without its marks, move it away): %w", path, err)
		}
		entries = append(entries, found...)
		l.files = append(l.files, file{path, int64(len(content))})
		l.next = max(l.next, number+1)
	}
	return l, buffer.Compact(entries), l.beginFile()
}

// HasLog reports whether the folder's log holds any record. It needs no lock.
func HasLog(dir string) bool {
	listing, _ := os.ReadDir(dir)
	return slices.ContainsFunc(listing, func(item fs.DirEntry) bool {
		info, err := item.Info()
		return err == nil && strings.HasSuffix(item.Name(), logExtension) && info.Size() > 0
	})
}

func decodeLog(content []byte) (entries []buffer.Entry, err error) {
	lines := bytes.SplitAfter(content, []byte("\n"))
	for i := 0; i+1 < len(lines); i += 2 {
		found, err := decode(anyPrefix, bytes.TrimSuffix(slices.Concat(lines[i], lines[i+1]), []byte("\n")))
		switch {
		case err == nil:
			entries = append(entries, found...)
		case errors.Is(err, fault.ErrConflict):
			return nil, err
		case slices.ContainsFunc(lines[i+1:], recordStart.Match):
			return nil, fmt.Errorf("record %d is damaged: %w", i/2+1, err)
		}
	}
	return entries, nil
}

// beginFile reuses a last file that is empty, but still finds out whether it can be written.
func (l *Log) beginFile() error {
	if len(l.files) > 0 && l.files[len(l.files)-1].bytes == 0 {
		return l.create(l.files[len(l.files)-1].path)
	}
	path := filepath.Join(l.dir, fmt.Sprintf("%012d%s", l.next, logExtension))
	if err := l.create(path); err != nil {
		return err
	}
	l.next++
	l.files = append(l.files, file{path: path})
	return nil
}

func (l *Log) create(path string) error {
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return err
	}
	return atomicfile.SyncFolder(l.dir)
}

// Append returns once the entries are on disk.
func (l *Log) Append(entries []buffer.Entry) error {
	content, err := encode(anyPrefix, entries)
	if err != nil {
		return err
	}
	content = append(content, '\n')

	l.mu.Lock()
	defer l.mu.Unlock()
	last := &l.files[len(l.files)-1]
	// Opened each time, since a file that has been deleted would go on taking writes.
	out, err := os.OpenFile(last.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = out.WriteAt(content, last.bytes)
	if err == nil {
		err = out.Sync()
	}
	if err != nil {
		return errors.Join(err, out.Truncate(last.bytes), out.Close())
	}
	last.bytes += int64(len(content))
	return out.Close()
}

// Replace calls save, which must put on disk all marks that were appended before the call,
// and then removes those from the log. Appends go on meanwhile. Only one Replace may run at a time.
func (l *Log) Replace(save func() error) error {
	l.mu.Lock()
	err := l.beginFile()
	old := slices.Clone(l.files[:len(l.files)-1])
	l.mu.Unlock()
	if err != nil {
		return err
	}
	if err := save(); err != nil {
		return err
	}
	for _, f := range old {
		if err := removeFile(f.path); err != nil {
			return err
		}
	}
	l.mu.Lock()
	l.files = l.files[len(old):]
	l.mu.Unlock()
	return atomicfile.SyncFolder(l.dir)
}

// Size returns the bytes in the log.
func (l *Log) Size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return bytesIn(l.files)
}
