// Package importer reads activity logs and lists of IDs as people save them. It reads
// back what package csvtext writes. It streams: memory does not depend on a log's size.
//
// It has one rule. A file gives the same rows however it was saved, and a value
// that has two readings is an error that names the flag which settles it.
package importer

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/app/csvtext"
	"github.com/rollcall/rollcall/internal/ident"
)

// Options says how to read a file. A log needs the ID and the time in Columns, and a list needs nothing.
type Options struct {
	Columns  Columns
	Encoding Encoding
	// Multiline says whether quotes may enclose lines that look like rows. While it is nil, that is an error.
	Multiline *bool

	// ExactIDs takes IDs as written, placeholders included.
	ExactIDs bool
	// RealIDs are users whatever they look like, and MissingIDs stand for no user in this file.
	RealIDs, MissingIDs []string

	// Event is the event of the rows that have none.
	Event string
	// ExactEvents takes events as written, placeholders included.
	ExactEvents bool

	TimeFormat TimeFormat
	// Zone is the zone of times without an offset.
	Zone      *time.Location
	Namespace Namespace
}

// LogRow is one user at one time.
type LogRow struct {
	RowStart
	ID    string
	Event string
	At    time.Time
	// Local is set if the time was written without an offset.
	Local bool
}

// Read yields the rows of a CSV or JSON log. It goes on after a
// [*RowError]; any other error ends the sequence.
func Read(file io.Reader, options Options) iter.Seq2[LogRow, error] {
	return func(yield func(LogRow, error) bool) {
		r := &rowReader{options: options, events: map[string]string{}, similarEvents: map[string]string{}}
		if err := r.openLog(file); err != nil {
			yield(LogRow{}, err)
			return
		}
		for {
			row, err := r.nextRow()
			if errors.Is(err, io.EOF) {
				return
			}
			if !yield(row, err) || endsFile(err) {
				return
			}
		}
	}
}

// rawRow is a row's values as they are written. One that the row lacks is empty.
type rawRow struct {
	RowStart
	values [columnCount]string
}

// rowReader turns a file's records into rows.
type rowReader struct {
	options Options
	// nextRecord reads the file in its format. It ends with io.EOF.
	nextRecord func() (rawRow, error)
	// isTable is false for JSON, which no spreadsheet has touched.
	isTable bool
	// isExport is set under the header that export writes. Its names are those of a namespace, so none is in doubt.
	isExport bool

	lastTime parsedTime
	// events maps the text of a cell to its event, and similarEvents maps the result of foldEvent to it.
	events, similarEvents map[string]string
}

func (r *rowReader) openLog(file io.Reader) error {
	if err := r.options.Columns.check(); err != nil {
		return err
	}
	if name := r.options.TimeFormat.zoneName; name != "" && r.options.Zone == nil {
		return fmt.Errorf("%q in --time-format may name a zone, and an abbreviation can mean several; "+
			"pass --time-zone, such as America/Chicago", name)
	}
	return r.open(file, func(text *lines) (csvHeader, error) { return findHeader(text, r.options.Columns) })
}

// open starts on a file in the format that its first characters show.
func (r *rowReader) open(file io.Reader, readHeader func(*lines) (csvHeader, error)) error {
	decoded := r.options.Encoding.decode(file)
	r.nextRecord = jsonRecords(decoded, r.options.Columns)
	if r.nextRecord != nil {
		return nil
	}
	text := newLines(decoded)
	found, err := readHeader(text)
	if errors.Is(err, io.EOF) {
		return errors.New("the file is empty")
	}
	if err != nil {
		return err
	}
	rows := &csvReader{header: found, multiline: r.options.Multiline, text: text, isTime: r.isTime}
	r.nextRecord = rows.next
	r.isTable = true
	r.isExport = found.isExport()
	return nil
}

func (r *rowReader) nextRow() (LogRow, error) {
	written, err := r.nextRecord()
	if err != nil {
		return LogRow{}, err
	}
	row := LogRow{RowStart: written.RowStart}
	row.ID, err = r.readUser(written.values[idColumn])
	if err != nil {
		return LogRow{}, row.refuse(BadID, err)
	}
	date, clock := written.values[timeColumn], written.values[clockColumn]
	if row.ID == "" && !r.mayBeHeader(date, clock) {
		return LogRow{}, row.refuse(NoUser, missingIDError(written.values[idColumn]))
	}
	if err := r.readTime(&row, date, clock); err != nil {
		return LogRow{}, err
	}
	if err := r.readEvent(&row, written.values[eventColumn]); err != nil {
		return LogRow{}, err
	}
	row.ID = strings.Clone(row.ID) // or a batch would hold on to every column of its rows
	return row, nil
}

// mayBeHeader reports whether a line without a user may be another file's header, since it has words for a time.
func (r *rowReader) mayBeHeader(date, clock string) bool {
	if !r.isTable || r.isTime(date, clock) {
		return false
	}
	date = csvtext.Tidy(date)
	return date != "" && !ident.IsPlaceholderInFile(date)
}
