// Package importer reads activity logs as people save them, and writes CSV
// that it reads back. It streams: memory does not depend on the file's size.
// A value that has two readings is refused rather than guessed.
package importer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/ident"
)

// Options says how to read a log. Only Columns is required.
type Options struct {
	Columns Columns
	// Event is the event of every row, when Columns names no event column.
	Event      string
	TimeFormat TimeFormat
	// Zone is the zone of times without an offset. It defaults to the namespace's.
	Zone *time.Location
	// ExactIDs takes IDs as written: not trimmed, unescaped or checked for damage.
	ExactIDs  bool
	Namespace Namespace
	// Warn is told once of each kind of reading that the user may not expect.
	Warn func(message string)
}

// Row is one user at one time.
type Row struct {
	Line  int
	ID    string
	Event string
	At    time.Time
}

// Read yields the rows of a CSV or JSON Lines log. It goes on after a
// [*RowError]; any other error ends the sequence.
func Read(file io.Reader, options Options) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		r, err := newReader(file, options)
		if err != nil {
			yield(Row{}, err)
			return
		}
		for {
			row, err := r.next()
			if errors.Is(err, io.EOF) {
				return
			}
			if _, oneRow := errors.AsType[*RowError](err); !yield(row, err) || (err != nil && !oneRow) {
				return
			}
		}
	}
}

// record is a row's values before they are checked.
type record struct {
	line            int
	id, time, event cell
}

// cell is one value. Quotes make the spaces around it part of it.
type cell struct {
	text   string
	quoted bool
}

type reader struct {
	Options
	// nextRecord reads the file in its format. It ends with io.EOF.
	nextRecord func() (record, error)
	// typed is set for JSON, whose IDs no spreadsheet has touched.
	typed bool
	// exported is set for a table with the header that export writes.
	exported bool
	warned   map[string]bool
}

func newReader(file io.Reader, options Options) (*reader, error) {
	if err := options.Columns.check(); err != nil {
		return nil, err
	}
	if name := options.TimeFormat.zone.name; name != "" && options.Zone == nil {
		return nil, fmt.Errorf("%q in --time-format may name a zone, and an abbreviation can mean several; pass --time-zone, such as America/Chicago", name)
	}
	r := &reader{Options: options, warned: map[string]bool{}}
	r.Zone = cmp.Or(r.Zone, r.Namespace.Zone)
	text := newLines(file)
	first, err := text.nextFilled()
	if errors.Is(err, io.EOF) {
		return nil, errors.New("the file is empty; give CSV with a header row, or JSON Lines")
	}
	if err != nil {
		return nil, err
	}
	text.unread(first)
	if strings.HasPrefix(strings.TrimSpace(first), "{") {
		r.nextRecord, r.typed = (&jsonLines{text: text, columns: r.Columns}).next, true
		return r, nil
	}
	found, err := findHeader(text, r.Columns)
	if err != nil {
		return nil, err
	}
	rows := &table{header: found, text: text, warn: r.warnOnce}
	r.nextRecord, r.exported = rows.next, found.isExport()
	if r.exported && r.Columns.Event == "" && r.Event == "" {
		r.warnOnce(text.number, "the column %q is not read, so every row marks the event active; add --event-column event to read it", "event")
	}
	return r, nil
}

func (r *reader) next() (Row, error) {
	values, err := r.nextRecord()
	if err != nil {
		return Row{}, err
	}
	row := Row{Line: values.line}
	if row.ID, err = r.readID(values.line, values.id); err != nil {
		return Row{}, &RowError{row.Line, BadID, err}
	}
	if row.Event, err = r.readEvent(values.event); err != nil {
		return Row{}, &RowError{row.Line, BadEvent, err}
	}
	written := strings.TrimSpace(values.time.text)
	if row.At, err = r.readTime(written); err != nil {
		return Row{}, &RowError{row.Line, BadTime, fmt.Errorf("the time %.64q %w", written, err)}
	}
	if cause, err := r.Namespace.admit(row.At); err != nil {
		return Row{}, &RowError{row.Line, cause, fmt.Errorf("the time %.64q: %w", written, err)}
	}
	// Cloned, or a batch would hold on to every column of its rows.
	row.ID = strings.Clone(row.ID)
	return row, nil
}

func (r *reader) readEvent(value cell) (string, error) {
	if r.Columns.Event == "" {
		return r.Event, nil
	}
	name := strings.TrimSpace(value.text)
	name, _ = unescape(name) // no event has an apostrophe of its own
	return strings.Clone(name), ident.CheckEvent(name)
}

func (r *reader) warnOnce(line int, format, value string) {
	if r.Warn != nil && !r.warned[format] {
		r.warned[format] = true
		r.Warn(fmt.Sprintf("line %d: "+format, line, value))
	}
}
