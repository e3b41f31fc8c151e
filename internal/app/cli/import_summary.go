package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/importer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
)

// importTally is what an import has read.
type importTally struct {
	// local counts the rows whose time has no offset.
	local            int
	earliest, latest time.Time // of the rows that were read; zero before the first
	// skips are in the order in which their causes appeared.
	skips []skippedRows
}

// skippedRows is the rows that were left out for one cause.
type skippedRows struct {
	rows  int
	first *importer.RowError
	file  string // of the first
}

func (t *importTally) note(row importer.LogRow) {
	if t.earliest.IsZero() || row.At.Before(t.earliest) {
		t.earliest = row.At
	}
	if t.latest.IsZero() || row.At.After(t.latest) {
		t.latest = row.At
	}
	if row.Local {
		t.local++
	}
}

func (t *importTally) skip(bad *importer.RowError, file string) {
	for i := range t.skips {
		if t.skips[i].first.Cause == bad.Cause {
			t.skips[i].rows++
			return
		}
	}
	t.skips = append(t.skips, skippedRows{rows: 1, first: bad, file: file})
}

func (t *importTally) reportSkips(term console) {
	for _, skip := range t.skips {
		term.report(fmt.Sprintf("skipped %s %s; the first is %s of %s: %v",
			api.CountOf(skip.rows, "row"), skip.first.Cause, skip.first.Where(), skip.file, skip.first.Err))
	}
}

// importSummary is what an import prints as JSON.
type importSummary struct {
	Imported int `json:"imported"`
	Skipped  int `json:"skipped"`
	// WithoutUser is part of Skipped.
	WithoutUser int    `json:"without_user,omitzero"`
	First       string `json:"first,omitempty"`
	Last        string `json:"last,omitempty"`
	// Zone is that of First and Last, and TimeZone that of the times without an offset, if there were any.
	Zone     string `json:"zone"`
	TimeZone string `json:"time_zone,omitempty"`
}

// printSummary puts its notes on standard error, since scripts read the line and the CSV by position.
// home is the namespace's zone, or nil if the token may not ask for it.
func (i *importCommand) printSummary(term console, imported int, tally *importTally, home *time.Location) error {
	daysZone := cmp.Or(home, i.TimeZone.location, time.UTC)
	timesZone := cmp.Or(i.TimeZone.location, home)
	summary := importSummary{Imported: imported, Zone: daysZone.String()}
	for _, skip := range tally.skips {
		summary.Skipped += skip.rows
		if skip.first.Cause == importer.NoUser {
			summary.WithoutUser = skip.rows
		}
	}
	zoneNote := "note: days are in " + calendar.DescribeZone(daysZone, cmp.Or(tally.latest, time.Now()))
	if tally.local > 0 {
		summary.TimeZone = timesZone.String()
		zoneNote += fmt.Sprintf("; times without an offset were read in %s, in %s",
			calendar.DescribeZone(timesZone, tally.latest), api.CountOf(tally.local, "row"))
	} else if i.TimeZone.location != nil {
		zoneNote += fmt.Sprintf("; --time-zone %s applied to no row, "+
			"since Unix times and those with an offset need none", timesZone)
	}
	if summary.Imported > 0 {
		summary.First = tally.earliest.In(daysZone).Format(time.DateOnly)
		summary.Last = tally.latest.In(daysZone).Format(time.DateOnly)
		last, _ := time.Parse(time.DateOnly, summary.Last) // in UTC, where no clock change moves the next day
		daysNote := fmt.Sprintf("note: the rows are from %s through %s; ask about them with --from %[1]s --to %[3]s",
			summary.First, summary.Last, last.AddDate(0, 0, 1).Format(time.DateOnly))
		if i.EventColumn == "" {
			daysNote += fmt.Sprintf("; all are in the event %q", cmp.Or(i.Event, ident.DefaultEvent))
		}
		term.report(daysNote)
	}
	term.report(zoneNote)
	line := "imported " + api.CountOf(summary.Imported, "row")
	if summary.Skipped > 0 {
		line += fmt.Sprintf(", skipped %d", summary.Skipped)
	}
	rows := [][]string{{"imported", "skipped"}, {strconv.Itoa(summary.Imported), strconv.Itoa(summary.Skipped)}}
	return i.Format.print(term, summary, rows, line)
}
