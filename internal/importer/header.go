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
	namedWidth int             // up to the last name
	folded     map[string]bool // the names, after foldName
	origin     origin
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
		found, err := parseHeader(line, columns, func(names []string, missing *missingError) {
			nearest.consider(text.number, line, names, missing, columns)
		})
		if err == nil {
			return found, nil
		} else if !errors.Is(err, errNoHeader) {
			return header{}, fmt.Errorf("line %d, the header: %w", text.number, err)
		}
	}
	return header{}, nearest.explain()
}

var errNoHeader = errors.New("the line is no header")

// parseHeader tries each separator, and tells missed of each that leaves a wanted column out.
func parseHeader(line string, columns Columns, missed func(names []string, missing *missingError)) (header, error) {
	for _, separator := range separators {
		// A title's quotes need not make sense; the cells before them still count.
		cells, splitErr := splitLineCells(nil, line, separator)
		names := trimmedTexts(cells)
		at, err := columns.locate(names)
		if missing, isTitle := errors.AsType[*missingError](err); isTitle {
			missed(names, missing)
			continue
		}
		return newHeader(names, separator, at, filledWidth(cells)), errors.Join(err, splitErr)
	}
	return header{}, errNoHeader
}

func newHeader(names []string, separator string, at positions, namedWidth int) header {
	h := header{names: names, separator: separator, at: at, namedWidth: namedWidth, folded: map[string]bool{}}
	for _, name := range names {
		h.folded[foldName(name)] = name != ""
	}
	if named := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "" }); slices.EqualFunc(named, ExportHeader, strings.EqualFold) {
		h.origin = fromExport
	}
	return h
}

func trimmedTexts(cells []cell) []string {
	texts := make([]string, len(cells))
	for i, c := range cells {
		texts[i] = strings.TrimSpace(c.text)
	}
	return texts
}

// pick returns a row's wanted cells. Those that it does not reach are empty.
func (h header) pick(cells []cell) (picked [columnCount]cell) {
	for column, position := range h.at {
		if position >= 0 && position < len(cells) {
			picked[column] = cells[position]
		}
	}
	return picked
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
		return fmt.Errorf("line %d is not UTF-8 text; %s or utf-16le; a gzip file's name must end in .gz", n.number, nameTheEncoding)
	case n.sawJSON && n.score <= 2:
		return errors.New("the file holds JSON, but does not start with a row; give one object a line, or an array of objects, and nothing else")
	}
	return fmt.Errorf("%w; name columns of the header, which seems to be line %d: %.300q", n.missing, n.number, n.line)
}
