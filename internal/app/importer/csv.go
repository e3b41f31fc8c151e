package importer

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// csvReader is the rows of a CSV file, or of a list with one column.
type csvReader struct {
	header    csvHeader
	multiline *bool
	text      *lines
	// isTime tells rows from headers, and from the text inside quotes.
	isTime func(date, clock string) bool

	cells []csvCell // of the row last read
	// rowWidth is the number of cells in the first whole row under the header.
	// Some programs end each row with empty ones.
	rowWidth int
}

func (t *csvReader) next() (rawRow, error) {
	for {
		line, err := t.text.nextFilled()
		if err != nil {
			return rawRow{}, err
		}
		start := RowStart{Line: t.text.number}
		if err := t.split(line); err != nil {
			return rawRow{}, fmt.Errorf("%s: %w", start.Where(), err)
		}
		if t.hasTime(t.cells) {
			return t.rawRow(start)
		}
		if filledWidth(t.cells) == 0 || decoration.MatchString(line) {
			continue
		}
		isHeader, err := t.followHeader(line)
		if err != nil {
			return rawRow{}, fmt.Errorf("%s seems to be the header of another file, but %w; read each file by itself",
				start.Where(), err)
		}
		if !isHeader {
			return t.rawRow(start)
		}
	}
}

func (t *csvReader) hasTime(cells []csvCell) bool {
	picked := t.header.pick(cells)
	return t.header.at[timeColumn] >= 0 && t.isTime(picked[timeColumn].text, picked[clockColumn].text)
}

// followHeader switches to the header of a file that was joined on. To skip
// such a line as a bad row would put the values below it under the wrong names.
func (t *csvReader) followHeader(line string) (isHeader bool, err error) {
	if len(t.header.names) == 1 {
		return false, nil
	}
	// A row of data may hold one of the names, like the role "user".
	names, hasValue := t.header.namesIn(t.cells)
	if names == 0 && len(t.cells) > 1 {
		return false, nil
	}
	found, _, err := parseHeader(line, t.header.columns)
	switch {
	case err == nil && (names > 1 || t.header.at[timeColumn] >= 0):
		t.header = found
		t.rowWidth = 0
		return true, nil
	case names == 0 || (names == 1 && hasValue):
		return false, nil
	case err == nil:
		return false, errors.New("it has other columns")
	}
	return false, err
}

func (t *csvReader) rawRow(start RowStart) (rawRow, error) {
	if err := t.checkWidth(start); err != nil {
		return rawRow{}, err
	}
	row := rawRow{RowStart: start}
	for column, c := range t.header.pick(t.cells) {
		if c.strayQuote {
			return rawRow{}, start.refuse(Malformed, fmt.Errorf("%.64q starts with a quote that does not enclose it; "+
				"put the whole value in quotes, and double the quotes inside it", c.text))
		}
		row.values[column] = c.text
	}
	return row, nil
}

// checkWidth refuses a row whose wanted cells may not stand under their names.
func (t *csvReader) checkWidth(start RowStart) error {
	width := len(t.cells)
	named := len(t.header.names)
	// Some programs leave out the empty cells at the end. That is safe where the time stands
	// after the ID and the event, since a separator too few before it would make it unreadable.
	lastOfTime := max(t.header.at[timeColumn], t.header.at[clockColumn])
	if named == 1 || (lastOfTime == slices.Max(t.header.at[:]) && width > lastOfTime && width < t.header.width) {
		width = t.header.width
	}
	// Others add some. Those that the header lacks may come from a shift, unless the time shows that there is none.
	mayBeShifted := width > t.header.width && (lastOfTime < 0 || t.hasTime(t.cells[1:]))
	fits := width >= named && filledWidth(t.cells) <= named && !mayBeShifted
	if fits && t.rowWidth == 0 {
		t.rowWidth = width
	}
	switch {
	case !fits || width > t.rowWidth:
		return start.refuse(Malformed, fmt.Errorf("the number of values in the row %.100q is %d, not %d; "+
			"give each column a name and a value, and put quotes around one that holds %q",
			strings.Join(textsOf(t.cells), t.header.separator), len(t.cells), named, t.header.separator))
	case width < t.rowWidth: // the rows before it may be the wrong ones, so skipping this one would not help
		return fmt.Errorf("%s has fewer values than the %d of the rows before it, so their columns may have shifted; "+
			"put quotes around values that hold %q, and give all rows the same width",
			start.Where(), t.rowWidth, t.header.separator)
	}
	return nil
}

// split fills t.cells from a line, and from those after it while a quote is open.
func (t *csvReader) split(line string) error {
	if len(t.header.names) == 1 {
		t.header.separator = separatorOfList(line)
	}
	var open bool
	t.cells, open = splitCells(t.cells[:0], line, t.header.separator)
	switch {
	case !open, t.multiline != nil && !*t.multiline:
		return nil
	case t.multiline == nil && t.header.separator == "\t" && t.looksLikeRow(t.cells) && t.rowFollows():
		return nil // tab-separated files seldom have quoting
	}
	return t.splitLines(line)
}

// splitLines reads a row whose quotes span lines. A program that quotes nothing
// writes `"red shoes` as it is, and read as CSV that takes in the rows after
// it, up to one with `27"`. Any error ends the file, since rows may have gone that way.
func (t *csvReader) splitLines(first string) error {
	const closeIt = "close it, or pass --no-multiline if each line is a row"
	startsLikeRow := t.looksLikeRow(t.cells)
	row := []byte(first)
	for open := true; open; {
		line, err := t.text.next()
		if errors.Is(err, io.EOF) {
			return errors.New("a quote is never closed; " + closeIt)
		}
		if err != nil {
			return err
		}
		row = append(append(row, '\n'), line...)
		if len(row) > maxRowBytes {
			return errors.New("a quote is not closed within 1 MiB; " + closeIt)
		}
		_, open = splitCells(nil, `"`+line, t.header.separator)
		if !open {
			t.cells, _ = splitCells(t.cells[:0], string(row), t.header.separator)
		}
		// The last line holds the row's further cells, and one of those may be a time.
		alone, _ := splitCells(nil, line, t.header.separator)
		mayBeRow := open || (startsLikeRow && len(alone) >= min(len(t.cells), len(t.header.names)))
		if t.multiline == nil && mayBeRow && t.looksLikeRow(alone) {
			return fmt.Errorf("a quote is still open on line %d, which looks like a row; "+
				"pass --no-multiline if each line is a row, or --multiline if it is part of the value", t.text.number)
		}
	}
	if slices.ContainsFunc(t.cells, func(c csvCell) bool { return c.strayQuote }) {
		return fmt.Errorf("text follows the quote that ends the value on line %d; "+
			"double the quotes inside a value, or pass --no-multiline if each line is a row", t.text.number)
	}
	return nil
}

// rowFollows is true if the next line does not go on with a quoted value.
func (t *csvReader) rowFollows() bool {
	line, err := t.text.nextFilled()
	if err != nil {
		return errors.Is(err, io.EOF)
	}
	t.text.unread(line)
	cells, _ := splitCells(nil, line, t.header.separator)
	return t.looksLikeRow(cells) && (len(cells) >= len(t.header.names) || !strings.Contains(line, `"`))
}

func (t *csvReader) looksLikeRow(cells []csvCell) bool {
	if t.header.at[timeColumn] < 0 {
		return len(cells) >= len(t.header.names)
	}
	return len(cells) > t.header.at[idColumn] && t.hasTime(cells)
}
