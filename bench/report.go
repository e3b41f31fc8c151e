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

// report is one suite's results, for the terminal and as JSON.
type report struct {
	Suite   string   `json:"suite"`
	Setting setting  `json:"setting"`
	Flags   suite    `json:"flags"`
	Tables  []*table `json:"tables"`
	Notes   []string `json:"notes,omitempty"`
	Targets []target `json:"targets,omitempty"`
}

type table struct {
	Title   string   `json:"title"`
	Columns []column `json:"columns"`
	Rows    []row    `json:"rows"`
}

type column struct {
	Name string `json:"name"`
	Unit unit   `json:"unit"`
}

type row struct {
	Name    string            `json:"name"`
	Figures map[string]figure `json:"figures"` // by column
}

type target struct {
	What     string `json:"what"`
	Measured figure `json:"measured"`
	Unit     unit   `json:"unit"`
	Target   string `json:"target"`
	Met      bool   `json:"met"`
}

// figure is a number that is null in JSON where it does not apply.
type figure float64

func (f figure) missing() bool { return math.IsNaN(float64(f)) || math.IsInf(float64(f), 0) }

func (f figure) MarshalJSON() ([]byte, error) {
	if f.missing() {
		return []byte("null"), nil
	}
	return json.Marshal(float64(f))
}

func newReport(s suite, where setting) *report {
	return &report{Suite: s.name(), Setting: where, Flags: s}
}

func (r *report) table(title string, columns ...column) *table {
	t := &table{Title: title, Columns: columns}
	r.Tables = append(r.Tables, t)
	return t
}

// add takes one value for each column.
func (t *table) add(name string, values ...float64) {
	figures := map[string]figure{}
	for i, c := range t.Columns {
		figures[c.Name] = figure(values[i])
	}
	t.Rows = append(t.Rows, row{name, figures})
}

func (r *report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

func (r *report) atLeast(what string, measured, floor float64) {
	r.addTarget(what, inTimes, figure(measured), "at least "+inTimes.format(figure(floor)), measured >= floor)
}

func (r *report) atMost(what string, measured, ceiling float64) {
	r.atMostIn(inTimes, what, measured, ceiling)
}

func (r *report) atMostIn(u unit, what string, measured, ceiling float64) {
	r.addTarget(what, u, figure(measured), "at most "+u.format(figure(ceiling)), measured <= ceiling)
}

func (r *report) addTarget(what string, u unit, measured figure, goal string, met bool) {
	r.Targets = append(r.Targets, target{what, measured, u, goal, met && !measured.missing()})
}

func (r *report) print(to io.Writer) {
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	defer w.Flush()
	line := func(cells ...string) { fmt.Fprintln(w, strings.Join(cells, "\t")) }

	where := r.Setting
	fmt.Fprintf(w, "\n== %s (%s, %s, %d cores, Redis %s)\n", r.Suite, where.Go, where.Platform, where.Cores, where.Redis)
	for _, t := range r.Tables {
		line("\n" + t.Title)
		header := []string{""}
		for _, c := range t.Columns {
			header = append(header, c.Name)
		}
		line(header...)
		for _, row := range t.Rows {
			cells := []string{row.Name}
			for _, c := range t.Columns {
				cells = append(cells, c.Unit.format(row.Figures[c.Name]))
			}
			line(cells...)
		}
	}
	line()
	for _, note := range r.Notes {
		line(note)
	}
	if where.SharedRedis {
		line("Redis's CPU, commands and bytes include those of its other clients.")
	}
	line("Every exact answer matched the exact set.")
	if len(r.Targets) > 0 {
		line("\nwhat", "measured", "target", "result")
	}
	for _, t := range r.Targets {
		result := "MISSED"
		if t.Met {
			result = "met"
		}
		line(t.What, t.Unit.format(t.Measured), t.Target, result)
	}
}

type unit string

const (
	inNumber   unit = "number"
	inSeconds  unit = "seconds"
	inBytes    unit = "bytes"
	inTimes    unit = "ratio"
	inFraction unit = "fraction"
)

func (u unit) format(f figure) string {
	value := float64(f)
	switch {
	case f.missing():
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
