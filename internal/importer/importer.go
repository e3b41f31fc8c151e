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
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/rollcall/rollcall/internal/ident"
)

// Options says how to read a log. Only Columns is required.
type Options struct {
	Columns Columns
	// Event is the event of every row, when Columns names no event column.
	Event      string
	Encoding   Encoding
	TimeFormat TimeFormat
	// Zone is the zone of times without an offset. It defaults to the namespace's.
	Zone *time.Location
	// ExactIDs takes IDs as written: not trimmed, unescaped, checked for damage or left out as placeholders.
	ExactIDs  bool
	Namespace Namespace
	// Warn is told once of each kind of reading that the user may not expect.
	Warn func(message string)
}

// Place is where a row starts.
type Place struct {
	Line int
	// Item counts from 1 in a JSON array, whose rows may share a line. Elsewhere it is 0.
	Item int
}

// Where words the place for a message.
func (p Place) Where() string {
	if p.Item == 0 {
		return fmt.Sprintf("line %d", p.Line)
	}
	return fmt.Sprintf("line %d, item %d", p.Line, p.Item)
}

// Row is one user at one time.
type Row struct {
	Place
	ID    string
	Event string
	At    time.Time
}

// Read yields the rows of a CSV or JSON log. It goes on after a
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
			if !yield(row, err) || endsFile(err) {
				return
			}
		}
	}
}

// record is a row's values before they are checked.
type record struct {
	Place
	cells  [columnCount]cell
	origin origin
	// noIDKey is set for a JSON object that lacks the key of the ID.
	noIDKey error
}

// origin says what may have happened to a value on its way.
type origin uint8

const (
	fromCSV    origin = iota
	fromExport        // CSV under the header that export writes, whose values are escaped
	fromJSON          // no spreadsheet has touched it
)

// cell is one value. Quotes make the spaces around it part of it.
type cell struct {
	text   string
	quoted bool
}

type reader struct {
	Options
	// nextRecord reads the file in its format. It ends with io.EOF.
	nextRecord        func() (record, error)
	encodingCure      string
	lastTime          parsedTime
	warned            map[string]bool
	keepsPlaceholders bool
	// A key that some objects lack means no user, but one that all of them lack is misspelled.
	foundIDKey        bool
	firstWithoutIDKey error
}

func newReader(file io.Reader, options Options) (*reader, error) {
	if err := options.Columns.check(); err != nil {
		return nil, err
	}
	if name := options.TimeFormat.zone.name; name != "" && options.Zone == nil {
		return nil, fmt.Errorf("%q in --time-format may name a zone, and an abbreviation can mean several; pass --time-zone, such as America/Chicago", name)
	}
	r := &reader{Options: options, warned: map[string]bool{}, encodingCure: nameTheEncoding}
	r.Zone = cmp.Or(r.Zone, r.Namespace.Zone)
	decoded := r.Encoding.decode(file)
	if startsJSONStream(decoded) {
		r.nextRecord = newJSONStream(decoded, r.Columns).next
		return r, nil
	}
	text := newLines(decoded)
	first, err := text.nextFilled()
	if errors.Is(err, io.EOF) {
		return nil, errors.New("the file is empty; give CSV with a header row, JSON Lines or a JSON array")
	}
	if err != nil {
		return nil, err
	}
	text.unread(first)
	if strings.HasPrefix(strings.TrimSpace(first), "{") {
		r.nextRecord = (&jsonLines{text: text, objects: objectReader{columns: r.Columns}}).next
		return r, nil
	}
	found, err := findHeader(text, r.Columns)
	if err != nil {
		return nil, err
	}
	r.nextRecord = (&table{header: found, columns: r.Columns, text: text, isTime: r.isTime, warn: r.warnOnce}).next
	if found.origin == fromExport && r.Columns.Event == "" && r.Event == "" {
		r.warnOnce(text.number, "the column %q is not read, so every row marks the event active; add --event-column event to read it", "event")
	}
	return r, nil
}

func (r *reader) next() (Row, error) {
	values, err := r.nextRecord()
	if errors.Is(err, io.EOF) && !r.foundIDKey && r.firstWithoutIDKey != nil {
		return Row{}, fmt.Errorf("no row has the key of --id-column; %w", r.firstWithoutIDKey)
	}
	if err != nil {
		return Row{}, err
	}
	row := Row{Place: values.Place}
	if values.noIDKey != nil {
		if r.firstWithoutIDKey == nil {
			r.firstWithoutIDKey = fmt.Errorf("%s: %w", row.Where(), values.noIDKey)
		}
		return Row{}, &RowError{row.Place, NoUser, values.noIDKey}
	}
	r.foundIDKey = true
	row.ID, err = r.readID(row.Line, values.cells[idColumn], values.origin)
	if _, nobody := errors.AsType[noUserError](err); nobody {
		return Row{}, &RowError{row.Place, NoUser, err}
	}
	if err != nil {
		return Row{}, &RowError{row.Place, BadID, err}
	}
	if row.Event, err = r.readEvent(row.Line, values.cells[eventColumn], values.origin); err != nil {
		return Row{}, &RowError{row.Place, BadEvent, err}
	}
	date, clock := values.cells[timeColumn].text, values.cells[clockColumn].text
	if row.At, err = r.readTime(row.Line, date, clock); err != nil {
		return Row{}, &RowError{row.Place, BadTime, fmt.Errorf("the time %.64q %w", joinTime(date, clock), err)}
	}
	if cause, err := r.Namespace.admit(row.At); err != nil {
		return Row{}, &RowError{row.Place, cause, fmt.Errorf("the time %.64q: %w", joinTime(date, clock), err)}
	}
	// Cloned, or a batch would hold on to every column of its rows.
	row.ID, row.Event = strings.Clone(row.ID), strings.Clone(row.Event)
	return row, nil
}

func (r *reader) readEvent(line int, value cell, from origin) (string, error) {
	if r.Columns.Event == "" {
		return r.Event, nil
	}
	name := strings.TrimSpace(value.text)
	if !utf8.ValidString(name) {
		return "", fmt.Errorf("the event %.64q is not UTF-8; %s", name, r.encodingCure)
	}
	if original, escaped := unescape(name); escaped && from != fromJSON {
		if from == fromExport {
			return original, ident.CheckEvent(original)
		}
		r.warnOnce(line, "the apostrophe before events such as %.64q is dropped as an escape; write two to keep one", name)
		name = original
	}
	if err := cmp.Or(r.checkDecoding("event", name, from), ident.CheckEvent(name)); err != nil {
		return "", err
	}
	if ident.IsPlaceholderInFile(name) || strings.HasPrefix(name, `="`) {
		r.warnOnce(line, "the event %q looks like a missing value or a formula, and is imported under that name; `rollcall drop-event` removes an event", name)
	}
	if !norm.NFKC.IsNormalString(name) {
		r.warnOnce(line, "the event %+q has a full-width letter, a separate accent or the like; names are compared exactly, so its usual spelling is another event", name)
	}
	return name, nil
}

type warnFunc func(line int, format string, values ...any)

func (r *reader) warnOnce(line int, format string, values ...any) {
	r.warnOncePer(format, line, format, values...)
}

func (r *reader) warnOncePer(kind string, line int, format string, values ...any) {
	if r.Warn != nil && !r.warned[kind] {
		r.warned[kind] = true
		r.Warn(fmt.Sprintf("line %d: ", line) + fmt.Sprintf(format, values...))
	}
}
