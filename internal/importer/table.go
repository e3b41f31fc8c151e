package importer

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// lookAheadRows and maxRowBytes bound how much is read ahead to find the rows' width.
const lookAheadRows = 1000

// table is the rows of a CSV file.
type table struct {
	header
	columns Columns
	text    *lines
	cells   []cell
	// width is the most cells a row may have: the header's, or more if every
	// row ends in empty ones. It is 0 until the first row is read.
	width     int
	ahead     []tableRow
	swallowed swallowedRows
	// isTime tells rows from headers, and from the text inside quotes.
	isTime func(date, clock string) bool
	warn   warnFunc
}

// tableRow is the outcome of reading one row.
type tableRow struct {
	line  int
	cells []cell
	// header is set instead of cells where another file was joined on.
	header *header
	err    error
}

func (t *table) next() (record, error) {
	row := t.take()
	for ; row.header != nil; row = t.take() {
		if row.header.at != t.at {
			t.warn(row.line, "this header has the columns in another order, and the rows below it are read by it")
		}
		t.header, t.width = *row.header, 0
	}
	if errors.Is(row.err, io.EOF) {
		t.swallowed.report(t.warn)
	}
	if row.err != nil {
		return record{}, row.err
	}
	if t.width == 0 && len(row.cells) >= t.namedWidth {
		row.cells = slices.Clone(row.cells)
		t.findWidth(row)
	}
	if err := t.checkAlignment(row); err != nil {
		return record{}, err
	}
	return record{Place: Place{Line: row.line}, cells: t.pick(row.cells), origin: t.origin}, nil
}

func (t *table) take() tableRow {
	if len(t.ahead) == 0 {
		return t.nextFilled()
	}
	row := t.ahead[0]
	t.ahead = t.ahead[1:]
	return row
}

// nextFilled passes over blank rows and repeated headers. It reuses the last row's cells.
func (t *table) nextFilled() tableRow {
	for {
		line, err := t.text.nextFilled()
		if err != nil {
			return tableRow{err: err}
		}
		row := tableRow{line: t.text.number}
		row.err = t.splitRow(line)
		row.cells = t.cells
		switch {
		case endsFile(row.err), row.err == nil && t.hasTime(row.cells):
			return row
		case row.err == nil && (filledWidth(row.cells) == 0 || t.repeatsHeader()):
			continue
		}
		return t.asHeader(row, line)
	}
}

func (t *table) hasTime(cells []cell) bool {
	values := t.pick(cells)
	return t.isTime(values[timeColumn].text, values[clockColumn].text)
}

// findWidth takes the width from the narrowest of the first rows. One row cannot
// settle it: an unquoted separator before an empty last cell looks like padding.
func (t *table) findWidth(first tableRow) {
	t.width = t.allowedWidth(first)
	for size := 0; t.width > t.leastWidth() && len(t.ahead) < lookAheadRows && size < maxRowBytes; {
		row := t.nextFilled()
		row.cells = slices.Clone(row.cells)
		t.ahead = append(t.ahead, row)
		if endsFile(row.err) || row.header != nil {
			return
		}
		if row.err == nil && len(row.cells) >= t.namedWidth {
			t.width = min(t.width, t.allowedWidth(row))
		}
		for _, c := range row.cells {
			size += len(c.text) + 1
		}
	}
}

// allowedWidth is the widest that rows may be, given that this one is sound.
func (t *table) allowedWidth(row tableRow) int { return max(len(row.cells), t.leastWidth()) }

// leastWidth counts the header's unnamed last columns only where they cannot hide a shift.
func (t *table) leastWidth() int {
	if t.timeRevealsShift() {
		return len(t.names)
	}
	return t.namedWidth
}

// timeRevealsShift is true if the time stands after the ID and the event. A stray
// separator in either then shifts the time too, which makes it unreadable.
func (t *table) timeRevealsShift() bool {
	return t.lastOfTime() > max(t.at[idColumn], t.at[eventColumn])
}

func (t *table) lastOfTime() int { return max(t.at[timeColumn], t.at[clockColumn]) }

// checkAlignment refuses a row whose wanted cells may not stand under their names.
func (t *table) checkAlignment(row tableRow) error {
	width := len(row.cells)
	switch {
	case width < t.namedWidth && width > t.lastOfTime() && t.timeRevealsShift():
		return nil // some programs leave out empty cells at the end
	case width < t.namedWidth || width > t.width || filledWidth(row.cells) > t.namedWidth:
		return &RowError{Place{Line: row.line}, Malformed, fmt.Errorf(
			"the row %.100q has %d values but the header has %d; give each column a value, and put quotes around one that holds %q",
			strings.Join(trimmedTexts(row.cells), t.separator), width, t.namedWidth, t.separator)}
	case t.timeRevealsShift():
		return nil
	case width < t.width: // rows already taken may be wrong, so skipping this one would not help
		return fmt.Errorf("line %d has %d values but the rows before it have %d, so their columns may have shifted; check them, put quotes around values that hold %q, and give all rows the same width",
			row.line, width, t.width, t.separator)
	case width > len(t.names):
		t.warn(row.line, "rows end in more empty cells than the header has, which are ignored; if a value in each holds an unquoted %q instead, the wrong columns are read", t.separator)
	}
	return nil
}
