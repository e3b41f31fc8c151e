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
	text  *lines
	cells []cell
	// width is the most cells a row may have: the header's, or more if every
	// row ends in empty ones. It is 0 until the first row is read.
	width int
	ahead []tableRow
	warn  func(line int, format, value string)
}

// tableRow is the outcome of reading one row.
type tableRow struct {
	line  int
	cells []cell
	err   error
}

func (t *table) next() (record, error) {
	var row tableRow
	if len(t.ahead) > 0 {
		row, t.ahead = t.ahead[0], t.ahead[1:]
	} else {
		row = t.nextFilled()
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
	values := record{line: row.line, id: row.cells[t.at.id], time: row.cells[t.at.time]}
	if t.at.event >= 0 {
		values.event = row.cells[t.at.event]
	}
	return values, nil
}

// nextFilled passes over blank rows and repeated headers. It reuses the last row's cells.
func (t *table) nextFilled() tableRow {
	for {
		line, err := t.readRow()
		if err != nil || (filledWidth(t.cells) > 0 && !t.repeatsHeader()) {
			return tableRow{line, t.cells, err}
		}
	}
}

// findWidth takes the width from the narrowest of the first rows. One row cannot
// settle it: an unquoted separator before an empty last cell looks like padding.
func (t *table) findWidth(first tableRow) {
	t.width = t.allowedWidth(first)
	for size := 0; t.width > t.leastWidth() && len(t.ahead) < lookAheadRows && size < maxRowBytes; {
		row := t.nextFilled()
		row.cells = slices.Clone(row.cells)
		t.ahead = append(t.ahead, row)
		if _, oneRow := errors.AsType[*RowError](row.err); row.err != nil && !oneRow {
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
func (t *table) timeRevealsShift() bool { return t.at.time > max(t.at.id, t.at.event) }

// readRow fills t.cells, and returns the line on which the row starts.
func (t *table) readRow() (int, error) {
	line, err := t.text.nextFilled()
	if err != nil {
		return 0, err
	}
	start, size, spansLines := t.text.number, len(line), false
	t.cells, err = splitCells(t.cells[:0], line, t.separator, func() (string, error) {
		spansLines = true
		line, err := t.text.next()
		if size += len(line) + 1; size > maxRowBytes {
			return "", errors.New("a quote is not closed within 1 MiB")
		}
		if errors.Is(err, io.EOF) {
			return "", errUnclosedQuote
		}
		return line, err
	})
	switch {
	case err == nil:
		return start, nil
	case spansLines: // an unknown number of rows went into the quotes, so this cannot be skipped
		return 0, fmt.Errorf("line %d: %w; close or remove the quote that opens on this line", start, err)
	}
	return 0, &RowError{start, Malformed, err}
}

// repeatsHeader is true where two files were joined.
func (t *table) repeatsHeader() bool {
	return slices.EqualFunc(t.cells, t.names, func(c cell, name string) bool {
		return strings.EqualFold(strings.TrimSpace(c.text), name)
	})
}

// checkAlignment refuses a row whose wanted cells may not stand under their names.
func (t *table) checkAlignment(row tableRow) error {
	width := len(row.cells)
	switch {
	case width < t.namedWidth && width > t.at.time && t.timeRevealsShift():
		return nil // some programs leave out empty cells at the end
	case width < t.namedWidth || width > t.width || filledWidth(row.cells) > t.namedWidth:
		return &RowError{row.line, Malformed, fmt.Errorf(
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
