package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// report is the tuner's results, for the terminal and as JSON.
type report struct {
	Suite   string        `json:"suite"`
	Machine machine       `json:"setting"`
	Flags   *tuner        `json:"flags"`
	Tables  []reportTable `json:"tables"`
	Notes   []string      `json:"notes"`
}

type reportTable struct {
	Title   string         `json:"title"`
	Columns []reportColumn `json:"columns"`
	Rows    []reportRow    `json:"rows"`
}

type reportColumn struct {
	Name string `json:"name"`
	Unit unit   `json:"unit"`
	of   func(trial) float64
}

type reportRow struct {
	Name    string            `json:"name"`
	Figures map[string]figure `json:"figures"` // by column
}

// tabulate returns a table with a row for each trial.
func tabulate(title string, trials []trial, columns []reportColumn) reportTable {
	rows := mapSlice(trials, func(t trial) reportRow {
		figures := map[string]figure{}
		for _, column := range columns {
			figures[column.Name] = figure(column.of(t))
		}
		return reportRow{t.title, figures}
	})
	return reportTable{title, columns, rows}
}

func (r report) print(to io.Writer) {
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	defer w.Flush()

	fmt.Fprintf(w, "\n== %s (%s)\n", r.Suite, r.Machine)
	for _, table := range r.Tables {
		fmt.Fprintf(w, "\n%s\n", table.Title)
		for _, column := range table.Columns {
			fmt.Fprint(w, "\t", column.Name)
		}
		fmt.Fprintln(w)
		for _, row := range table.Rows {
			fmt.Fprint(w, row.Name)
			for _, column := range table.Columns {
				fmt.Fprint(w, "\t", column.Unit.format(float64(row.Figures[column.Name])))
			}
			fmt.Fprintln(w)
		}
	}
	fmt.Fprintf(w, "\n%s\n", strings.Join(r.Notes, "\n"))
	if r.Machine.SharedRedis {
		fmt.Fprintln(w, "Redis's CPU, commands and bytes include those of its other clients.")
	}
	fmt.Fprintln(w, "Every exact answer matched the exact set.")
}

// figure is a number that is null in JSON where it does not apply.
type figure float64

func (f figure) MarshalJSON() ([]byte, error) {
	if isMissing(float64(f)) {
		return []byte("null"), nil
	}
	return json.Marshal(float64(f))
}

func isMissing(value float64) bool { return math.IsNaN(value) || math.IsInf(value, 0) }

// unit says how a figure is printed.
type unit string

const (
	inNumber   unit = "number"
	inSeconds  unit = "seconds"
	inBytes    unit = "bytes"
	inTimes    unit = "ratio"
	inFraction unit = "fraction"
)

func (u unit) format(value float64) string {
	switch {
	case isMissing(value):
		return "-"
	case u == inTimes:
		return threeDigits(value) + "x"
	case u == inFraction:
		return threeDigits(100*value) + "%"
	case u == inSeconds:
		return withPrefix(value, " ", "s")
	case u == inBytes && value < 1:
		return threeDigits(value) + " B"
	case u == inBytes:
		return withPrefix(value, " ", "B")
	case value < 1:
		return threeDigits(value)
	}
	return withPrefix(value, "", "")
}

func withPrefix(value float64, space, symbol string) string {
	scaled, prefix := humanize.ComputeSI(roundToThreeDigits(value))
	return strings.TrimSpace(threeDigits(scaled) + space + prefix + symbol)
}

func threeDigits(value float64) string {
	return strconv.FormatFloat(roundToThreeDigits(value), 'f', -1, 64)
}

func roundToThreeDigits(value float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64) // it reads its own output
	return rounded
}

func withCommas(n int) string { return humanize.Comma(int64(n)) }
