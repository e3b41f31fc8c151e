package importer

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/app/csvtext"
	"github.com/rollcall/rollcall/internal/ident"
)

var (
	// idName matches the folded names of a column of user IDs.
	idName = regexp.MustCompile(`^(user|(u|uu|user|distinct|customer|member)?id)s?$`)
	// personName matches those of a column that may hold the users where "id" is the key of a row.
	personName = regexp.MustCompile(`user|customer|member|account|visitor|login`)
	jsonArray  = regexp.MustCompile(`^\s*\[\s*(["\d]|$)`)
)

// List is the users of a file.
type List struct {
	IDs []string
	// OtherSpellings are the IDs as written, where they were read otherwise, such as "7.0".
	// A program may have marked a user by just that text.
	OtherSpellings []string
	// Column is the column that was read. It is empty if the file has no header.
	Column string
	// WithoutID counts the rows whose ID is empty.
	WithoutID int
}

// ReadList reads one ID a line, or one column of a table or of JSON. It fails at the first row that
// is in doubt. A placeholder is an ID here, since one that was stored must be erasable.
func ReadList(file io.Reader, options Options) (List, error) {
	r := &rowReader{options: options}
	if err := r.openList(file); err != nil {
		return List{}, err
	}
	list := List{Column: r.options.Columns.ID}
	for {
		row, err := r.nextRecord()
		if errors.Is(err, io.EOF) {
			return list, nil
		}
		if err == nil {
			err = r.addTo(&list, row)
		}
		if bad, isBadRow := errors.AsType[*RowError](err); isBadRow && bad.Cause == Malformed && list.Column == "" {
			return List{}, fmt.Errorf("%w; a table needs a header and --id-column, "+
				"and --exact-ids takes each whole line as an ID", err)
		}
		if err != nil {
			return List{}, err
		}
	}
}

func (r *rowReader) openList(file io.Reader) error {
	if r.options.ExactIDs && r.options.Columns.ID == "" {
		text := newLines(r.options.Encoding.decode(file))
		r.nextRecord = func() (rawRow, error) {
			line, err := text.nextFilled()
			return rawRow{RowStart{Line: text.number}, [columnCount]string{idColumn: line}}, err
		}
		return nil
	}
	if err := r.open(file, r.findListHeader); err != nil {
		return err
	}
	if !r.isTable && r.options.Columns.ID == "" {
		return errors.New("the file is JSON; name the key of the IDs with --id-column")
	}
	return nil
}

// findListHeader looks for a column's name only on the first line. IDs above a later one must not pass for titles.
func (r *rowReader) findListHeader(text *lines) (csvHeader, error) {
	if r.options.Columns.ID != "" {
		return findHeader(text, r.options.Columns)
	}
	line, err := text.nextFilled()
	for err == nil && decoration.MatchString(line) {
		line, err = text.nextFilled()
	}
	if err != nil {
		return csvHeader{}, err
	}
	text.unread(line)
	if jsonArray.MatchString(line) {
		return csvHeader{}, fmt.Errorf("line %d starts a JSON array of values; give one a line, as jq -r '.[]' does",
			text.number)
	}
	r.options.Columns.ID, err = idColumnOf(line)
	if err != nil {
		return csvHeader{}, fmt.Errorf("line %d: %w; name the column of users with --id-column", text.number, err)
	}
	if r.options.Columns.ID == "" {
		return csvHeader{names: []string{""}, width: 1, at: columnIndexes{0, -1, -1, -1}}, nil
	}
	return findHeader(text, r.options.Columns)
}

// idColumnOf returns the name of a header's one column of users, or "" if the line is no header.
func idColumnOf(line string) (string, error) {
	separator := separatorOfList(line)
	if strings.Contains(line, "| ") { // a table that was printed; a bar alone is common in IDs
		separator = "|"
	}
	cells, _ := splitCells(nil, line, separator)
	names := slices.DeleteFunc(textsOf(cells), func(name string) bool { return csvtext.Tidy(name) == "" })
	at := slices.IndexFunc(names, func(name string) bool { return idName.MatchString(foldName(name)) })
	if at < 0 {
		return "", nil
	}
	found := foldName(names[at])
	if at > 0 && found == "user" {
		return "", fmt.Errorf("%q may be a column's name, or a value such as a role", names[at])
	}
	for i, name := range names {
		rivalsID := personName.MatchString(foldName(name)) || keyName.MatchString(name)
		isRival := idName.MatchString(foldName(name)) || (found == "id" && rivalsID)
		if i != at && isRival {
			return "", fmt.Errorf("the columns %q and %q may each hold the users", names[at], name)
		}
	}
	return csvtext.Tidy(names[at]), nil
}

// separatorOfList returns what would start a second column in a line that should have one.
func separatorOfList(line string) string {
	if at := strings.IndexAny(line, ",;\t"); at >= 0 {
		return line[at : at+1]
	}
	return ","
}

func (r *rowReader) addTo(list *List, row rawRow) error {
	written := row.values[idColumn]
	id, asWritten, err := r.readID(written)
	switch {
	case err != nil:
		return row.refuse(BadID, err)
	case id == "":
		list.WithoutID++
		return nil
	case list.Column == "" && !asWritten && idName.MatchString(foldName(id)):
		return fmt.Errorf("%s: %q may be a header; "+
			"pass --id-column %[2]q if the lines above it are titles, or --exact-ids if it is a user", row.Where(), id)
	}
	list.IDs = append(list.IDs, strings.Clone(id))
	// Under a header, an escape is certain to be one.
	if written != id && (!asWritten || list.Column == "") && ident.Check(written) == nil {
		list.OtherSpellings = append(list.OtherSpellings, strings.Clone(written))
	}
	return nil
}
