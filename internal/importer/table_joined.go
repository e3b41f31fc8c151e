package importer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// repeatsHeader is true where two files were joined.
func (t *table) repeatsHeader() bool {
	return slices.EqualFunc(t.cells, t.names, func(c cell, name string) bool {
		return strings.EqualFold(strings.TrimSpace(c.text), name)
	})
}

// asHeader returns a row that has no time unchanged, unless it names columns.
// Skipping such a row would put the values below it under the wrong names.
func (t *table) asHeader(row tableRow, line string) tableRow {
	var lacking error
	found, err := parseHeader(line, t.columns, func(names []string, missing *missingError) {
		if t.mayBeRearrangedIn(names) {
			lacking = missing
		}
	})
	if errors.Is(err, errNoHeader) {
		if err = lacking; err == nil {
			return row
		}
	}
	if err != nil {
		return tableRow{err: fmt.Errorf("line %d seems to be the header of another file, but %w; import each file by itself", row.line, err)}
	}
	return tableRow{line: row.line, header: &found}
}

// mayBeRearrangedIn is true if a row has some of this header's names, and its columns need not stand in their places.
func (h header) mayBeRearrangedIn(row []string) bool {
	known, others := map[string]bool{}, 0
	moved, holdsValue := false, false
	for i, text := range row {
		switch name := foldName(text); {
		case h.folded[name]:
			known[name] = true
			moved = moved || i >= len(h.names) || name != foldName(h.names[i])
		case i < h.namedWidth:
			others++
			holdsValue = holdsValue || name == "" || isDigits(name[:1])
		}
	}
	if holdsValue { // a row of data may hold one such word, like the role "user"
		return len(known) >= 2 && moved
	}
	return len(known) > 0 && (moved || others >= 2)
}
