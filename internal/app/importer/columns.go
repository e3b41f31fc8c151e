package importer

import (
	"errors"
	"fmt"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/rollcall/rollcall/internal/app/csvtext"
)

// Columns names the headers or JSON keys of a log's values. Event is optional,
// as is Clock, the time of day where Time has only the date.
type Columns struct {
	ID, Time, Clock, Event string
}

// The columns, as indexes.
const (
	idColumn = iota
	timeColumn
	clockColumn
	eventColumn
	columnCount
)

func (c Columns) names() [columnCount]string {
	return [columnCount]string{idColumn: c.ID, timeColumn: c.Time, clockColumn: c.Clock, eventColumn: c.Event}
}

func (c Columns) check() error {
	if c.ID == "" || c.Time == "" {
		return errors.New("name the columns with --id-column and --time-column")
	}
	names := c.names()
	for column, name := range names {
		if name != "" && slices.Contains(names[:column], name) {
			return fmt.Errorf("the column %q is named twice; give each flag a column of its own", name)
		}
	}
	return nil
}

// columnIndexes is where the columns stand among a header's names. An unused one is -1.
type columnIndexes [columnCount]int

// errNoColumn says that a row of names lacks a column, so it may be a title.
var errNoColumn = errors.New("there is no column")

func (c Columns) locate(names []string) (columnIndexes, error) {
	var at columnIndexes
	var errs [columnCount]error
	for column, name := range c.names() {
		at[column] = -1
		if name != "" {
			at[column], errs[column] = findName(names, name)
		}
	}
	return at, errors.Join(errs[:]...)
}

// findName prefers the exact spelling, so that "id" and "ID" can be told apart.
func findName(names []string, wanted string) (int, error) {
	for _, spell := range []func(string) string{csvtext.Tidy, foldName} {
		found := -1
		spelled := spell(wanted)
		for i, name := range names {
			if spell(name) != spelled {
				continue
			}
			if found >= 0 {
				return -1, fmt.Errorf("the column %q appears more than once, at positions %d and %d; rename one",
					wanted, found+1, i+1)
			}
			found = i
		}
		if found >= 0 {
			return found, nil
		}
	}
	return -1, fmt.Errorf("%w %q", errNoColumn, wanted)
}

// foldName makes "User ID", "user_id" and "userId" one name.
func foldName(name string) string {
	return string(appendFolded(nil, name))
}

func appendFolded(to []byte, name string) []byte {
	for _, r := range csvtext.Tidy(name) {
		if r != ' ' && r != '_' && r != '-' {
			to = utf8.AppendRune(to, unicode.ToLower(r))
		}
	}
	return to
}
