package importer

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rollcall/rollcall/internal/app/csvtext"
)

// maxTitleLines is how far down the header is looked for.
const maxTitleLines = 100

var (
	separators = []string{",", ";", "\t", "|"}

	// decoration is a line that tools put around a table: a border, a database's count
	// of rows, a code fence, or Excel's hint at the separator.
	decoration = regexp.MustCompile(`^\s*([-+|:=,; ]*---[-+|:=,; ]*|\(\d+ rows?( affected)?\)|\d+ rows? in set.*|\x60{3}\w*|"?sep=."?)\s*$`)
	// keyName is a name such as order_id, orderId or Order ID, but no random ID that happens to end so.
	keyName = regexp.MustCompile(`^\s*((?i:[a-z_]+_id)|[A-Za-z][a-z]+I[dD]|[A-Z][a-z]+ I[dD])\s*$`)
)

// csvHeader is the row that names a table's columns.
type csvHeader struct {
	columns   Columns
	at        columnIndexes
	separator string
	// names are folded, and end with the last one that is not blank.
	names  []string
	isName map[string]bool
	// width also counts the blank ones after that.
	width int
}

func (h csvHeader) isExport() bool { return slices.Equal(h.names, csvtext.ExportHeader) }

// findHeader reads up to the first line that has the wanted columns. Lines above it are titles.
func findHeader(text *lines, columns Columns) (csvHeader, error) {
	// Without a header, the error is about the line that comes nearest to being one.
	failure := io.EOF
	bestScore := -1
	for range maxTitleLines {
		line, err := text.nextFilled()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return csvHeader{}, err
		}
		found, score, err := parseHeader(line, columns)
		switch {
		case err == nil:
			return found, nil
		case !errors.Is(err, errNoColumn):
			return csvHeader{}, fmt.Errorf("line %d, the header: %w", text.number, err)
		case strings.HasPrefix(strings.TrimLeft(line, "[ \t"), `{"`):
			return csvHeader{}, fmt.Errorf("line %d is JSON, but the file does not start with a row; "+
				"remove the lines above it", text.number)
		case score > bestScore:
			failure = notAHeader(text.number, line, err)
			bestScore = score
		}
	}
	return csvHeader{}, failure
}

func notAHeader(number int, line string, lacking error) error {
	if strings.Contains(line, "\x00") || !utf8.ValidString(line) {
		return fmt.Errorf("line %d is not UTF-8 text; %s or utf-16le; a gzip file's name must end in .gz",
			number, nameTheEncoding)
	}
	return fmt.Errorf("%w; name columns of the header, which seems to be line %d: %.300q", lacking, number, line)
}

// parseHeader tries each separator. If none gives the wanted columns, it returns errNoColumn
// and a score, by which a line with a wanted name beats one that merely has several cells.
func parseHeader(line string, columns Columns) (_ csvHeader, bestScore int, _ error) {
	var lacking error
	for _, separator := range separators {
		cells, _ := splitCells(nil, line, separator)
		names := textsOf(cells[:filledWidth(cells)])
		at, err := columns.locate(names)
		if !errors.Is(err, errNoColumn) {
			isName := map[string]bool{}
			for i, name := range names {
				names[i] = foldName(name)
				isName[names[i]] = true
			}
			return csvHeader{columns, at, separator, names, isName, len(cells)}, 0, err
		}
		score := min(len(names), 2)
		if slices.Max(at[:]) >= 0 {
			score += 2
		}
		if lacking == nil || score > bestScore {
			bestScore = score
			lacking = err
		}
	}
	return csvHeader{}, bestScore, lacking
}

// pick returns a row's wanted cells. Those that it does not reach are empty.
func (h csvHeader) pick(cells []csvCell) (picked [columnCount]csvCell) {
	for column, position := range h.at {
		if position >= 0 && position < len(cells) {
			picked[column] = cells[position]
		}
	}
	return picked
}

// namesIn counts the cells that hold one of this header's names, or that of a key.
// hasValue is set if another is blank or starts with a digit.
func (h csvHeader) namesIn(cells []csvCell) (names int, hasValue bool) {
	for _, c := range cells[:min(len(cells), max(filledWidth(cells), len(h.names)))] {
		switch name := foldName(c.text); {
		case name == "" || csvtext.IsDigits(name[:1]):
			hasValue = true
		case h.isName[name], keyName.MatchString(c.text):
			names++
		}
	}
	return names, hasValue
}
