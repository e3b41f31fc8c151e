package cli

import (
	"slices"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/csvtext"
)

// formatFlags holds the flags that choose how an answer is printed.
type formatFlags struct {
	JSON bool `xor:"format" help:"Print JSON."`
	CSV  bool `xor:"format" help:"Print CSV with a header."`
}

// print prints the chosen one of an answer's three forms.
func (f formatFlags) print(term console, document any, csvRows [][]string, lines ...string) error {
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
func (f formatFlags) printResult(term console, result any, printout api.Printout) error {
	for _, note := range printout.Notes {
		term.report("note: " + note)
	}
	lines := printout.Lines
	if printout.Table != nil {
		lines = slices.Concat(lines, alignColumns(printout.Table))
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
				escaped[n][i] = csvtext.Escape(cell)
			}
		}
	}
	return escaped
}

const columnGap = 2

// alignColumns aligns rows, which may differ in length, under the first. Unlike
// text/tabwriter, it knows that 用 takes two columns of a terminal.
func alignColumns(rows [][]string) []string {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], uniseg.StringWidth(cell))
		}
	}
	lines := make([]string, len(rows))
	for n, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(cell)
			line.WriteString(strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell)+columnGap))
		}
		lines[n] = strings.TrimRight(line.String(), " ")
	}
	return lines
}
