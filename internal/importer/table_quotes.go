package importer

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

// A program that quotes nothing writes a value such as `"red shoes` as it is. Read
// as CSV, that quote takes in the rows after it, up to one with `27"`.

// splitRow fills t.cells from a line, and from those after it while a quote is open.
func (t *table) splitRow(line string) error {
	start := t.text.number
	var err error
	if t.cells, err = splitLineCells(t.cells[:0], line, t.separator); err == nil && len(t.cells) >= t.namedWidth {
		return nil
	}
	open := errors.Is(err, errUnclosedQuote)
	// Tab-separated files often have no quoting.
	if t.separator == "\t" && strings.Contains(line, `"`) && (err != nil || !t.hasTime(t.cells)) {
		if plain := splitPlain(line, t.separator); t.isWholeRow(plain) && !t.quotesAName(plain) && (!open || t.rowFollows()) {
			t.warn(start, "a quote that does not enclose a value is taken as an ordinary character")
			t.cells = plain
			return nil
		}
	}
	switch {
	case open:
		return t.splitSpanningRow(start, line)
	case err != nil:
		return &RowError{Place{Line: start}, Malformed, err}
	}
	return nil
}

// splitSpanningRow's errors end the file, since an unknown number of rows may have gone into the quotes.
func (t *table) splitSpanningRow(start int, first string) error {
	size, rowsInside := len(first), 0
	var last []cell
	var err error
	t.cells, err = splitCells(t.cells[:0], first, t.separator, func() (string, error) {
		line, err := t.text.next()
		if size += len(line) + 1; size > maxRowBytes {
			return "", errors.New("a quote is not closed within 1 MiB")
		}
		if errors.Is(err, io.EOF) {
			return "", errUnclosedQuote
		}
		last = nil
		if strings.Contains(line, t.separator) {
			last = splitPlain(line, t.separator)
		}
		if t.looksLikeRow(last) {
			rowsInside++
		}
		return line, err
	})
	if err != nil {
		return fmt.Errorf("line %d: %w; close or remove the quote that opens on this line", start, err)
	}
	alone := splitPlain(first, t.separator)
	if t.looksLikeRow(last) && (len(last) < min(len(t.cells), t.namedWidth) || !t.hasTime(alone)) {
		rowsInside-- // that is the end of this row
	}
	if rowsInside <= 0 {
		return nil
	}
	if t.isWholeRow(alone) && !sameTexts(t.pick(alone), t.pick(t.cells)) {
		return fmt.Errorf("line %d: the quote that opens on this line closes on line %d, and would join values of different rows; close or remove it", start, t.text.number)
	}
	t.swallowed.add(start, t.text.number, rowsInside)
	return nil
}

// swallowedRows counts lines inside quotes that would also do as rows. CSV allows
// them, so they are not refused.
type swallowedRows struct {
	count         int
	opens, closes int // the lines of the first such quote
}

func (s *swallowedRows) add(opens, closes, rows int) {
	if s.count == 0 {
		s.opens, s.closes = opens, closes
	}
	s.count += rows
}

func (s swallowedRows) report(warn warnFunc) {
	if s.count > 0 {
		warn(s.opens, "the quote that opens on this line closes on line %d; lines that look like rows but stand inside such quotes were not imported (%d in all); if they are rows, remove the quotes and import again",
			s.closes, s.count)
	}
}

// rowFollows is true if the next line does not go on with a quoted value.
func (t *table) rowFollows() bool {
	line, err := t.text.nextFilled()
	if err != nil {
		return errors.Is(err, io.EOF)
	}
	t.text.unread(line)
	cells := splitPlain(line, t.separator)
	// After a closing quote come the row's other cells, one of which may be a time.
	return t.looksLikeRow(cells) && (len(cells) >= len(t.names) || !strings.Contains(line, `"`))
}

func (t *table) looksLikeRow(cells []cell) bool {
	return len(cells) > t.at[idColumn] && t.hasTime(cells)
}

func (t *table) isWholeRow(cells []cell) bool {
	return t.hasTime(cells) && filledWidth(cells) <= t.namedWidth && (len(cells) >= t.namedWidth || t.timeRevealsShift())
}

// quotesAName is true if the stray quote opens the ID or the event, which may then be cut short.
func (t *table) quotesAName(plain []cell) bool {
	values := t.pick(plain)
	return opensQuote(values[idColumn]) || opensQuote(values[eventColumn])
}

func opensQuote(c cell) bool { return !c.quoted && strings.HasPrefix(strings.TrimSpace(c.text), `"`) }

func sameTexts(a, b [columnCount]cell) bool {
	for column := range a {
		if strings.TrimSpace(a[column].text) != strings.TrimSpace(b[column].text) {
			return false
		}
	}
	return true
}
