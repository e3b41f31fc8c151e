package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/importer"
)

// format holds the flags that choose how an answer is printed.
type format struct {
	JSON bool `xor:"format" help:"Print JSON."`
	CSV  bool `xor:"format" help:"Print CSV with a header."`
}

// print prints the chosen one of an answer's three forms.
func (f format) print(term console, document any, csvRows [][]string, lines ...string) error {
	switch {
	case f.JSON:
		return term.printJSON(document)
	case f.CSV:
		return term.printCSV(csvRows...)
	default:
		return term.printLines(lines...)
	}
}

// printResult is print for the result of a query.
func (f format) printResult(term console, result any, printout api.Printout) error {
	for _, note := range printout.Notes {
		term.report("note: " + note)
	}
	lines := printout.Lines
	if printout.Table != nil {
		lines = slices.Concat(lines, table(printout.Table))
	}
	return f.print(term, result, escapeColumns(printout.CSV, printout.TextColumns), lines...)
}

// escapeColumns returns a copy of rows, whose first is a header, in which the named columns are escaped.
func escapeColumns(rows [][]string, names []string) [][]string {
	escaped := make([][]string, len(rows))
	for n, row := range rows {
		escaped[n] = slices.Clone(row)
		for i, cell := range row {
			if n > 0 && slices.Contains(names, rows[0][i]) {
				escaped[n][i] = importer.Escape(cell)
			}
		}
	}
	return escaped
}

func (c console) printLines(lines ...string) error {
	if len(lines) == 0 {
		return nil
	}
	_, err := fmt.Fprintln(c.out, strings.Join(lines, "\n"))
	return err
}

func (c console) printJSON(value any) error {
	encoded, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		return err
	}
	return c.printLines(string(encoded))
}

func (c console) printCSV(rows ...[]string) error {
	return importer.WriteCSV(c.out, rows...)
}
