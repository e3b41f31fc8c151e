package spool

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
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
// series of numbered files. Each flush appends a record to the last one: what a spool file would hold,
// and a line break. The caller locks the folder. It is safe for concurrent use.
type Log struct {
	mu     sync.Mutex
	folder numberedFiles
}

// OpenLog returns the marks that the folder's log holds, and begins a new file.
// It passes over a last record that a crash has cut short, but fails at any other damage.
func OpenLog(dir string) (*Log, []buffer.Entry, error) {
	folder, err := listLog(dir)
	if err != nil {
		return nil, nil, err
	}
	var entries []buffer.Entry
	for _, f := range folder.files {
		content, err := os.ReadFile(f.path)
		if err != nil {
			return nil, nil, err
		}
		found, err := decodeLog(content)
		if err != nil {
			return nil, nil, fmt.Errorf("%q is left as it is (to start without its marks, move it away): %w", f.path, err)
		}
		entries = append(entries, found...)
	}
	l := &Log{folder: folder}
	return l, buffer.Compact(entries), l.beginFile()
}

// HasLog reports whether the folder's log holds any record. It needs no lock.
func HasLog(dir string) bool {
	folder, _ := listLog(dir)
	return folder.bytes() > 0
}

// listLog finds the files of a folder's log. If it fails, it returns those that it has found.
func listLog(dir string) (numberedFiles, error) {
	folder := numberedFiles{dir: dir, extension: logExtension}
	listing, err := os.ReadDir(dir)
	for _, item := range listing {
		digits, isLog := strings.CutSuffix(item.Name(), logExtension)
		if !isLog || !folder.reserve(digits) {
			continue
		}
		path := filepath.Join(dir, item.Name())
		info, statErr := os.Stat(path)
		if statErr != nil {
			err = errors.Join(err, statErr)
			continue
		}
		folder.files = append(folder.files, file{path, info.Size()})
	}
	return folder, err
}

// decodeLog reads the records of one file, which have two lines each.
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

// beginFile makes later appends go to an empty file. It reuses a last file
// that is empty, but still finds out whether that can be written.
func (l *Log) beginFile() error {
	if files := l.folder.files; len(files) > 0 && files[len(files)-1].bytes == 0 {
		return l.create(files[len(files)-1].path)
	}
	path := l.folder.nextPath()
	if err := l.create(path); err != nil {
		return err
	}
	l.folder.next++
	l.folder.add(path, 0)
	return nil
}

func (l *Log) create(path string) error {
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return err
	}
	return atomicfile.SyncFolder(l.folder.dir)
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
	last := &l.folder.files[len(l.folder.files)-1]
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
	old := slices.Clone(l.folder.files[:len(l.folder.files)-1])
	l.mu.Unlock()
	if err != nil {
		return err
	}
	if err := save(); err != nil {
		return err
	}
	removed, err := removeFiles(l.folder.dir, old)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.folder.files = l.folder.files[removed:]
	return err
}

// Size returns the bytes in the log.
func (l *Log) Size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.folder.bytes()
}
