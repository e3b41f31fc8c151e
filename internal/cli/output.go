package cli

import (
	"encoding/csv"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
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
	return csv.NewWriter(c.out).WriteAll(rows)
}

var (
	formulaStart    = regexp.MustCompile(`^ *[=+\-@']`)
	negativeInteger = regexp.MustCompile(`^-[0-9]+$`)
)

// spreadsheetText puts an apostrophe before a cell that a spreadsheet would
// run as a formula, and before one that has its own, so that it can be undone.
func spreadsheetText(cell string) string {
	if formulaStart.MatchString(cell) && !negativeInteger.MatchString(cell) {
		return "'" + cell
	}
	return cell
}
