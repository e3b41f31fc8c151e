package importer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// table is the rows of a CSV file.
type table struct {
	header
	text       *lines
	cells      []cell
	namedWidth int // up to the header's last name
	firstWidth int // of the first row, which may end in separators that the header lacks
}

func openTable(text *lines, columns Columns) (*table, error) {
	found, err := findHeader(text, columns)
	if err != nil {
		return nil, err
	}
	t := &table{header: found, text: text, namedWidth: len(found.names)}
	for t.namedWidth > 0 && t.names[t.namedWidth-1] == "" {
		t.namedWidth--
	}
	return t, nil
}

func (t *table) next() (record, error) {
	for {
		line, err := t.readRow()
		if err != nil {
			return record{}, err
		}
		if filledWidth(t.cells) == 0 || t.repeatsHeader() {
			continue
		}
		t.firstWidth = cmp.Or(t.firstWidth, len(t.cells))
		if !t.aligned() {
			return record{}, &RowError{line, Malformed, fmt.Errorf(
				"the row %.100q has %d values but the header has %d; give each column a value, and put quotes around one that holds %q",
				strings.Join(trimmedTexts(t.cells), t.separator), len(t.cells), t.namedWidth, t.separator)}
		}
		values := record{line: line, id: t.cells[t.at.id], time: t.cells[t.at.time]}
		if t.at.event >= 0 {
			values.event = t.cells[t.at.event]
		}
		return values, nil
	}
}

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

// aligned reports whether the wanted cells surely stand under their names.
func (t *table) aligned() bool {
	width := len(t.cells)
	if width < t.namedWidth {
		// Some programs leave out empty cells at the end. A time that can be
		// read in its place vouches for the cells before it.
		return width > t.at.time && t.at.time > max(t.at.id, t.at.event)
	}
	return width <= max(len(t.names), t.firstWidth) && filledWidth(t.cells) <= t.namedWidth
}
