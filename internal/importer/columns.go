package importer

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// Columns names the headers or JSON keys of a log's values. Event is optional.
type Columns struct {
	ID, Time, Event string
}

func (c Columns) check() error {
	switch {
	case c.ID == "" || c.Time == "":
		return errors.New("name the columns with --id-column and --time-column")
	case c.ID == c.Time || c.ID == c.Event || c.Time == c.Event:
		return errors.New("one column is named twice; give --id-column, --time-column and --event-column a column each")
	}
	return nil
}

// positions is where the columns stand among a header's names. An unused event is -1.
type positions struct {
	id, time, event int
}

// missingError says that a row of names lacks a column, so it may be a title.
type missingError struct{ name string }

func (e *missingError) Error() string { return fmt.Sprintf("there is no column %q", e.name) }

func (c Columns) locate(names []string) (positions, error) {
	at := positions{event: -1}
	var idErr, timeErr, eventErr error
	at.id, idErr = findName(names, c.ID)
	at.time, timeErr = findName(names, c.Time)
	if c.Event != "" {
		at.event, eventErr = findName(names, c.Event)
	}
	if err := errors.Join(idErr, timeErr, eventErr); err != nil {
		return at, err
	}
	if at.id == at.time || at.id == at.event || at.time == at.event {
		return at, errors.New("two flags name the same column; give each a column of its own")
	}
	return at, nil
}

// findName prefers the exact spelling, so that "id" and "ID" can be told apart.
func findName(names []string, wanted string) (int, error) {
	for _, spell := range []func(string) string{strings.TrimSpace, foldName} {
		found, spelled := -1, spell(wanted)
		for i, name := range names {
			if spell(name) != spelled {
				continue
			}
			if found >= 0 {
				return 0, fmt.Errorf("the column %q appears more than once, at positions %d and %d; rename one", wanted, found+1, i+1)
			}
			found = i
		}
		if found >= 0 {
			return found, nil
		}
	}
	return 0, &missingError{wanted}
}

// foldName makes "User ID", "user_id" and "userId" one name.
func foldName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}
