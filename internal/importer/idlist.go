package importer

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/rollcall/rollcall/internal/ident"
)

var idHeader = regexp.MustCompile(`(?i)^(user[ _-]?)?ids?$`)

// ReadIDs returns the IDs of a file that has one a line, or fails at the first line that
// is in doubt. Unless exact is set, a line is read as a CSV cell, and the first may be a header.
func ReadIDs(file io.Reader, exact bool, warn func(message string)) ([]string, error) {
	r := &reader{Options: Options{ExactIDs: exact, Warn: warn}, warned: map[string]bool{}, encodingCure: "save the file as UTF-8"}
	r.keepsPlaceholders = true // one that was stored must be erasable
	text := newLines(Encoding{}.decode(file))
	var ids []string
	from := fromCSV
	for first := true; ; first = false {
		line, err := text.nextFilled()
		if errors.Is(err, io.EOF) {
			return ids, nil
		} else if err != nil {
			return nil, err
		}
		value := cell{text: line}
		if !exact {
			if value, err = onlyCell(line); err != nil {
				return nil, fmt.Errorf("line %d: %w; give one ID a line, or pass --exact-ids if the whole line is the ID", text.number, err)
			}
			if first && idHeader.MatchString(strings.TrimSpace(value.text)) {
				from = fromExport // as `list --csv` writes it
				r.warnOnce(text.number, "%q is taken as a header; pass --exact-ids if it is a user", value.text)
				continue
			}
		}
		id, err := r.readID(text.number, value, from)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", text.number, err)
		}
		if !exact && !value.quoted && strings.Contains(id, " ") {
			r.warnOnce(text.number, "%.64q is taken as one ID, spaces included", id)
		}
		ids = append(ids, id)
	}
}

// onlyCell lets "|" pass, which is common in IDs.
func onlyCell(line string) (cell, error) {
	cells, err := splitLineCells(nil, strings.TrimRight(line, "\t"), ",")
	if err != nil {
		return cell{}, err
	}
	if len(cells) > 1 || (!cells[0].quoted && strings.ContainsAny(strings.TrimSpace(line), ";\t")) {
		return cell{}, fmt.Errorf("%.64q seems to have several columns", line)
	}
	text := strings.TrimSpace(line)
	if !cells[0].quoted && strings.ContainsAny(text[:1], "[{") && !ident.IsPlaceholderInFile(text) {
		return cell{}, fmt.Errorf("%.64q seems to be JSON", line)
	}
	return cells[0], nil
}
