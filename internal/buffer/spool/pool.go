package spool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/fault"
)

// Pool is a folder of numbered spools, which the processes of one namespace share. It acts as this
// process's spool, and creates nothing until there are marks to keep.
// Only Abandoned is safe for concurrent use.
type Pool struct {
	dir, prefix string
	own         *Spool // nil until it is needed
	closed      bool
}

// OpenPool takes over the first spool that an ended process has left marks in, if there is one.
// It cannot fail, so that a process starts whatever the disk is like. Abandoned reports any trouble.
func OpenPool(dir, prefix string) (*Pool, Found) {
	p := &Pool{dir: dir, prefix: prefix}
	own, found, _ := p.Abandoned()
	p.own = own
	return p, found
}

// Abandoned locks and reads a spool that has files and that nobody has locked. If there is none, the
// spool is nil, and the error says why any could not be read.
func (p *Pool) Abandoned() (*Spool, Found, error) {
	listing, err := os.ReadDir(p.dir)
	if errors.Is(err, fs.ErrPermission) { // after any other error there is no pool
		return nil, Found{}, err
	}
	var failures error
	for _, item := range listing {
		dir := filepath.Join(p.dir, item.Name())
		if _, err := strconv.Atoi(item.Name()); err != nil || !hasFiles(dir) {
			continue
		}
		s, found, err := Open(dir, p.prefix)
		if err == nil {
			return s, found, nil
		}
		if !errors.Is(err, ErrInUse) {
			failures = errors.Join(failures, err)
		}
	}
	return nil, Found{}, failures
}

// hasFiles reports whether a spool may hold users. A write that was cut short counts, and a file
// that was set aside does not. A folder that this user may not list counts too.
func hasFiles(dir string) bool {
	listing, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrPermission) {
		_, err := os.Stat(dir)
		return err == nil
	}
	return slices.ContainsFunc(listing, func(item fs.DirEntry) bool {
		return strings.Contains(item.Name(), extension) && !strings.HasSuffix(item.Name(), setAside)
	})
}

// claim locks the first spool that is free and empty. Marks that another process has
// left cannot simply be taken over here: they first have to be cleared of erased users.
func (p *Pool) claim() error {
	for number := 0; p.own == nil; number++ {
		dir := filepath.Join(p.dir, strconv.Itoa(number))
		if hasFiles(dir) {
			continue
		}
		s, found, err := Open(dir, p.prefix)
		switch {
		case errors.Is(err, fault.ErrConflict): // in use, or of another prefix or release
		case err != nil:
			return fmt.Errorf("give --data a folder that can be written, or do without a spool with --no-spool: %w", err)
		case len(found.Entries) > 0:
			_ = s.Close() // its last owner has only just ended
		default:
			p.own = s
		}
	}
	return nil
}

// Append is [Spool.Append].
func (p *Pool) Append(entries []buffer.Entry) error { return p.write((*Spool).Append, entries) }

// Rewrite is [Spool.Rewrite].
func (p *Pool) Rewrite(entries []buffer.Entry) error { return p.write((*Spool).Rewrite, entries) }

func (p *Pool) write(to func(*Spool, []buffer.Entry) error, entries []buffer.Entry) error {
	if p.closed {
		return fs.ErrClosed
	}
	if p.own == nil && len(entries) == 0 {
		return nil
	}
	if err := p.claim(); err != nil {
		return err
	}
	return to(p.own, entries)
}

// Size is [Spool.Size].
func (p *Pool) Size() (files int, bytes int64) {
	if p.own == nil {
		return 0, 0
	}
	return p.own.Size()
}

// Close is [Spool.Close].
func (p *Pool) Close() error {
	p.closed = true
	if p.own == nil {
		return nil
	}
	return p.own.Close()
}
