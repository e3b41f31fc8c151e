package importer

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxTitleLines is how far down the header is looked for.
const maxTitleLines = 100

var separators = []string{",", ";", "\t", "|"}

// header is the row that names a table's columns.
type header struct {
	names      []string
	separator  string
	at         positions
	namedWidth int // up to the last name
}

// findHeader reads up to the first line that some separator splits into the
// wanted columns. Lines above it are titles.
func findHeader(text *lines, columns Columns) (header, error) {
	var nearest nearMiss
	for range maxTitleLines {
		line, err := text.nextFilled()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return header{}, err
		}
		for _, separator := range separators {
			// A title's quotes need not make sense; the cells before them still count.
			cells, splitErr := splitCells(nil, line, separator, func() (string, error) { return "", errUnclosedQuote })
			names := trimmedTexts(cells)
			at, err := columns.locate(names)
			if missing, isTitle := errors.AsType[*missingError](err); isTitle {
				nearest.consider(text.number, line, names, missing, columns)
				continue
			}
			if err = errors.Join(err, splitErr); err != nil {
				return header{}, fmt.Errorf("line %d, the header: %w", text.number, err)
			}
			return header{names, separator, at, filledWidth(cells)}, nil
		}
	}
	return header{}, nearest.explain()
}

func trimmedTexts(cells []cell) []string {
	texts := make([]string, len(cells))
	for i, c := range cells {
		texts[i] = strings.TrimSpace(c.text)
	}
	return texts
}

// isExport reports whether this is the header that export writes.
func (h header) isExport() bool {
	named := slices.DeleteFunc(slices.Clone(h.names), func(name string) bool { return name == "" })
	return slices.EqualFunc(named, ExportHeader, strings.EqualFold)
}

// nearMiss is the line that came closest to being the header.
type nearMiss struct {
	number, score int
	line          string
	missing       *missingError
	sawJSON       bool
}

func (n *nearMiss) consider(number int, line string, names []string, missing *missingError, columns Columns) {
	// A line with one of the wanted names beats one that merely has several cells.
	score := min(len(names), 2)
	for _, wanted := range []string{columns.ID, columns.Time} {
		if _, err := findName(names, wanted); err == nil {
			score += 2
		}
	}
	if n.missing == nil || score > n.score {
		n.number, n.score, n.line, n.missing = number, score, line, missing
	}
	n.sawJSON = n.sawJSON || strings.HasPrefix(strings.TrimLeft(line, "[ \t"), "{")
}

func (n *nearMiss) explain() error {
	switch {
	case strings.Contains(n.line, "\x00") || !utf8.ValidString(n.line):
		return fmt.Errorf("line %d is not UTF-8 text; save the file as CSV UTF-8, or as UTF-16 with a byte-order mark; a gzip file's name must end in .gz", n.number)
	case n.sawJSON && n.score <= 2:
		return errors.New("the file holds JSON but is not JSON Lines; give one object a line and nothing else (jq -c '.[]' converts an array)")
	}
	return fmt.Errorf("%w; name columns of the header, which seems to be line %d: %.300q", n.missing, n.number, n.line)
}
