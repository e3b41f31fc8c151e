package importer

import (
	"regexp"
	"strings"
)

// csvCell is one value of a table.
type csvCell struct {
	text string
	// strayQuote is set if the text starts with a quote that does not enclose it.
	strayQuote bool
}

// splitCells appends a CSV row's cells. A quote that does not enclose a value is an
// ordinary character. open reports one that is not closed, which a later line may do.
//
// encoding/csv puts no bound on a cell, and either refuses such quotes or lets
// one swallow the rows after it.
func splitCells(cells []csvCell, row, separator string) (_ []csvCell, open bool) {
	for more := true; more; {
		inside, hasQuote := strings.CutPrefix(strings.TrimLeft(row, " "), `"`)
		if hasQuote {
			text, rest, closed := cutQuoted(inside)
			after, rest, found := strings.Cut(rest, separator)
			if closed && strings.TrimSpace(after) == "" {
				cells = append(cells, csvCell{text: text})
				row = rest
				more = found
				continue
			}
			open = open || !closed
		}
		var text string
		text, row, more = strings.Cut(row, separator)
		cells = append(cells, csvCell{text: text, strayQuote: hasQuote})
	}
	return cells, open
}

// withBackslashes is a quoted value as Spark and MySQL write it, with \" for a quote. In CSV,
// the first of those would end the value or be doubled, and so come before a separator or a quote.
var withBackslashes = regexp.MustCompile(`^[^"]*\\"[^",;|\s](?:[^"\\]|\\.)*"`)

// cutQuoted returns the text up to the closing quote, and what follows it. Two quotes stand for one.
func cutQuoted(inside string) (text, rest string, closed bool) {
	if before, _, _ := strings.Cut(inside, `"`); strings.HasSuffix(before, `\`) {
		if value := withBackslashes.FindString(inside); value != "" {
			return strings.ReplaceAll(value[:len(value)-1], `\"`, `"`), inside[len(value):], true
		}
	}
	for rest = inside; ; rest = rest[1:] {
		_, rest, closed = strings.Cut(rest, `"`)
		if !closed {
			return "", "", false
		}
		if !strings.HasPrefix(rest, `"`) {
			return strings.ReplaceAll(inside[:len(inside)-len(rest)-1], `""`, `"`), rest, true
		}
	}
}

// filledWidth is the number of cells up to the last one that is not blank.
func filledWidth(cells []csvCell) int {
	width := len(cells)
	for width > 0 && strings.TrimSpace(cells[width-1].text) == "" {
		width--
	}
	return width
}

func textsOf(cells []csvCell) []string {
	texts := make([]string, len(cells))
	for i, c := range cells {
		texts[i] = c.text
	}
	return texts
}
