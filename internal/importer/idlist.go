package importer

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/rollcall/rollcall/internal/ident"
)

// idName matches the folded names of a column of user IDs.
var idName = regexp.MustCompile(`^(user|(u|uu|user|distinct|customer|member)?id)s?$`)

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
	r := &reader{Options: options}
	if err := r.openList(file); err != nil {
		return List{}, err
	}
	list := List{Column: r.Columns.ID}
	for {
		row, err := r.nextRecord()
		if errors.Is(err, io.EOF) {
			return list, nil
		}
		if err == nil {
			err = r.addTo(&list, row)
		}
		if bad, isBadRow := errors.AsType[*RowError](err); isBadRow && bad.Cause == Malformed && list.Column == "" {
			return List{}, fmt.Errorf("%w; a table needs a header and --id-column, and --exact-ids takes each whole line as an ID", err)
		}
		if err != nil {
			return List{}, err
		}
	}
}

func (r *reader) openList(file io.Reader) error {
	if r.ExactIDs && r.Columns.ID == "" {
		text := newLines(r.Encoding.decode(file))
		r.nextRecord = func() (record, error) {
			line, err := text.nextFilled()
			return record{Place{Line: text.number}, [columnCount]string{idColumn: line}}, err
		}
		return nil
	}
	if err := r.open(file, r.findListHeader); err != nil {
		return err
	}
	if !r.isTable && r.Columns.ID == "" {
		return errors.New("the file is JSON; name the key of the IDs with --id-column")
	}
	return nil
}

// findListHeader looks for a column's name only on the first line. IDs above a later one must not pass for titles.
func (r *reader) findListHeader(text *lines) (header, error) {
	if r.Columns.ID != "" {
		return findHeader(text, r.Columns)
	}
	line, err := text.nextFilled()
	for err == nil && decoration.MatchString(line) {
		line, err = text.nextFilled()
	}
	if err != nil {
		return header{}, err
	}
	text.unread(line)
	switch names := idNamesIn(line); len(names) {
	case 0:
		return header{names: []string{""}, at: positions{0, -1, -1, -1}}, nil
	case 1:
		r.Columns.ID = names[0]
		return findHeader(text, r.Columns)
	default:
		return header{}, fmt.Errorf("line %d: the columns %q and %q may each hold the users; name one with --id-column", text.number, names[0], names[1])
	}
}

func idNamesIn(line string) (names []string) {
	separator := separatorOfList(line)
	if strings.Contains(line, "| ") { // a table that was printed; a bar alone is common in IDs
		separator = "|"
	}
	cells, _ := splitCells(nil, line, separator)
	for _, c := range cells {
		if idName.MatchString(foldName(c.text)) {
			names = append(names, tidy(c.text))
		}
	}
	return names
}

// separatorOfList returns what would start a second column in a line that should have one.
func separatorOfList(line string) string {
	if at := strings.IndexAny(line, ",;\t"); at >= 0 {
		return line[at : at+1]
	}
	return ","
}

func (r *reader) addTo(list *List, row record) error {
	written := row.values[idColumn]
	id, asWritten, err := r.readName("ID", written, r.ExactIDs)
	if err == nil && !asWritten {
		id, err = r.readNumber(id)
	}
	switch {
	case err != nil:
		return row.refuse(BadID, err)
	case id == "":
		list.WithoutID++
		return nil
	case list.Column == "" && !asWritten && idName.MatchString(foldName(id)):
		return fmt.Errorf("%s: %q may be a header; pass --id-column %[2]q if the lines above it are titles, or --exact-ids if it is a user", row.Where(), id)
	}
	if err := ident.Check(id); err != nil {
		return row.refuse(BadID, err)
	}
	list.IDs = append(list.IDs, strings.Clone(id))
	if written = strings.TrimSpace(written); !asWritten && written != id && ident.Check(written) == nil {
		list.OtherSpellings = append(list.OtherSpellings, strings.Clone(written))
	}
	return nil
}
