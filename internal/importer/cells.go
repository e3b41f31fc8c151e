package importer

import (
	"errors"
	"fmt"
	"strings"
)

var errUnclosedQuote = errors.New("a quote is never closed")

// splitCells appends a CSV row's cells. While a quote is open it takes further
// lines from more. A quote inside an unquoted cell is an ordinary character.
//
// encoding/csv does not say whether a cell was quoted, puts no bound on one,
// and either refuses such quotes or lets a stray one swallow the rows after it.
func splitCells(cells []cell, line, separator string, more func() (string, error)) ([]cell, error) {
	for found := true; found; {
		rest, quoted := strings.CutPrefix(strings.TrimLeft(line, " "), `"`)
		var text, after string
		if quoted {
			var err error
			if text, rest, err = cutQuoted(rest, more); err != nil {
				return cells, err
			}
			if after, line, found = strings.Cut(rest, separator); strings.TrimSpace(after) != "" {
				return cells, fmt.Errorf("%.40q follows a closing quote; put the whole value in quotes, and double the quotes inside it", after)
			}
		} else {
			text, line, found = strings.Cut(line, separator)
		}
		cells = append(cells, cell{text, quoted})
	}
	return cells, nil
}

// splitLineCells is splitCells for a row that ends with its line.
func splitLineCells(cells []cell, line, separator string) ([]cell, error) {
	return splitCells(cells, line, separator, func() (string, error) { return "", errUnclosedQuote })
}

// splitPlain splits at every separator. Quotes count only around a whole cell.
func splitPlain(line, separator string) []cell {
	var cells []cell
	for text := range strings.SplitSeq(line, separator) {
		var err error
		if cells, err = splitLineCells(cells, text, separator); err != nil {
			cells = append(cells, cell{text: text})
		}
	}
	return cells
}

// cutQuoted returns the text up to the closing quote, and what follows it.
func cutQuoted(line string, more func() (string, error)) (text, rest string, err error) {
	var value strings.Builder
	for {
		before, after, found := strings.Cut(line, `"`)
		value.WriteString(before)
		switch {
		case !found:
			value.WriteByte('\n')
			if line, err = more(); err != nil {
				return "", "", err
			}
		case strings.HasPrefix(after, `"`):
			value.WriteByte('"')
			line = after[1:]
		default:
			return value.String(), after, nil
		}
	}
}

// filledWidth is the number of cells up to the last one that is not blank.
func filledWidth(cells []cell) int {
	width := len(cells)
	for width > 0 && strings.TrimSpace(cells[width-1].text) == "" {
		width--
	}
	return width
}
