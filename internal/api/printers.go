package api

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

// This file has the Print functions of the queries that printFields does not suit.

// PrintCount is for a command other than count whose answer is a count.
func PrintCount(count aggregator.Count) Printout { return printFields(count) }

func printCounts(counts aggregator.Counts, _ Params) Printout {
	printout := Printout{
		Table:       [][]string{{"event", "count"}},
		CSV:         [][]string{{"event", "count", "from", "to"}},
		TextColumns: []string{"event"},
	}
	for _, name := range slices.Sorted(maps.Keys(counts.Users)) {
		count := strconv.Itoa(counts.Users[name])
		printout.Table = append(printout.Table, []string{name, count})
		printout.CSV = append(printout.CSV, []string{name, count, FormatTime(counts.From), FormatTime(counts.To)})
	}
	return printout
}

func printRetention(retention aggregator.Retention, _ Params) Printout {
	return Printout{Table: returnRates(retention), CSV: returnCounts(retention.Cohorts)}
}

// returnCounts is for programs: exact numbers, and rows that are all alike.
func returnCounts(cohorts []aggregator.Cohort) [][]string {
	header := append([]string{"from", "to", "size", "partial"}, stepHeadings(cohorts, "returned_")...)
	rows := [][]string{header}
	for _, cohort := range cohorts {
		row := []string{
			FormatTime(cohort.From), FormatTime(cohort.To), strconv.Itoa(cohort.Size), strconv.FormatBool(cohort.Partial),
		}
		for _, returned := range cohort.Returned {
			row = append(row, strconv.Itoa(returned))
		}
		blanks := make([]string, len(header)-len(row))
		rows = append(rows, append(row, blanks...))
	}
	return rows
}

// returnRates is for people: a rate for each cell that has one, and the mean of the finished ones.
func returnRates(retention aggregator.Retention) [][]string {
	header := append([]string{"cohort", "size", "partial"}, stepHeadings(retention.Cohorts, "+")...)
	rows := [][]string{header}
	for _, cohort := range retention.Cohorts {
		row := []string{cohort.From.Format(time.DateOnly), strconv.Itoa(cohort.Size), yesOrBlank(cohort.Partial)}
		alone := aggregator.Retention{Cohorts: []aggregator.Cohort{{Size: cohort.Size, Returned: cohort.Returned}}}
		rows = append(rows, append(row, percentages(alone.Curve())...))
	}
	mean := append([]string{"mean", "", ""}, percentages(retention.Curve())...)
	return append(rows, mean)
}

func stepHeadings(cohorts []aggregator.Cohort, prefix string) []string {
	var headings []string
	for _, cohort := range cohorts {
		for k := len(headings); k < len(cohort.Returned); k++ {
			headings = append(headings, prefix+strconv.Itoa(k))
		}
	}
	return headings
}

func percentages(shares []float64) []string {
	cells := make([]string, len(shares))
	for i, share := range shares {
		cells[i] = strings.TrimSuffix(strconv.FormatFloat(100*share, 'f', 1, 64), ".0") + "%"
	}
	return cells
}

func printActivity(activity aggregator.Activity, params Params) Printout {
	printout := Printout{CSV: [][]string{{"active"}}}
	for _, start := range activity.Active {
		printout.Lines = append(printout.Lines, FormatTime(start))
		printout.CSV = append(printout.CSV, []string{FormatTime(start)})
	}
	summary := fmt.Sprintf("active in %s; streak %s, longest %s",
		CountOf(len(activity.Active), params.Get("step")),
		streakText(activity.Streak, activity.StreakPartial),
		streakText(activity.LongestStreak, activity.LongestStreakPartial))
	printout.Lines = append(printout.Lines, summary)
	return printout
}

func streakText(steps int, partial bool) string {
	if partial {
		return "at least " + strconv.Itoa(steps)
	}
	return strconv.Itoa(steps)
}

func printFrequency(frequency aggregator.Frequency, params Params) Printout {
	step := params.Get("step")
	rows := [][]string{{step + "s", "users"}}
	for k, users := range frequency.Users {
		rows = append(rows, []string{strconv.Itoa(k + 1), strconv.Itoa(users)})
	}
	printout := Printout{Table: rows, CSV: rows}
	if frequency.Partial {
		printout.Notes = []string{
			"this is partial: it takes in a " + step + " that is still running or has partly expired",
		}
	}
	return printout
}

func printLifecycle(lifecycle aggregator.Lifecycle, _ Params) Printout {
	points := gridOf("points", reflect.ValueOf(lifecycle.Points))
	printout := Printout{Table: points.text(forPeople), CSV: points.text(forPrograms)}
	if !lifecycle.KnownSince.Before(lifecycle.From) {
		since := FormatTime(lifecycle.KnownSince)
		printout.Notes = []string{
			"nothing is known before " + since + ", so everybody is new when first seen after that",
		}
	}
	return printout
}

func printEvents(events Events, params Params) Printout {
	printout := Printout{TextColumns: []string{"event"}}
	if !params.Bool("days") {
		printout.Lines = events.Events
		printout.CSV = [][]string{{"event"}}
		for _, name := range events.Events {
			printout.CSV = append(printout.CSV, []string{name})
		}
		return printout
	}
	rows := [][]string{{"event", "first", "last"}}
	for _, name := range events.Events {
		rows = append(rows, []string{name, events.Days[name].First, events.Days[name].Last})
	}
	printout.Table = rows
	printout.CSV = rows
	return printout
}

// CountOf returns a number with its noun, such as "1 day" or "2 days".
func CountOf[N int | int64](count N, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
