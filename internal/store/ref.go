package store

import (
	"strconv"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

// Ref names one page of one bucket of one event: its own two keys, or its sheet.
type Ref struct {
	Event  string
	Page   bitpage.Page
	Bucket calendar.Bucket
	Sheet  bool
	// SummaryDays, unless it is 0, makes this the [Summary] of so many days. Bucket then spans them all, and has the
	// date of the first.
	SummaryDays uint8
}

// IsSummary reports whether the reference is to a summary.
func (r Ref) IsSummary() bool { return r.SummaryDays > 0 }

// Summary returns the summary that the reference is to.
func (r Ref) Summary() Summary {
	first := r.Bucket.Date
	return Summary{Event: r.Event, Page: r.Page, Days: calendar.Days{First: first, Last: first + calendar.Date(r.SummaryDays) - 1}}
}

// Source is one event's or pattern's users during a stretch of time.
type Source struct {
	Event string
	calendar.Cover
}

// Location is the part that a page's two keys share, or that names a sheet.
type Location struct {
	Lane  bitpage.Lane
	Name  string
	Sheet bool
}

// Location names the page's keys, as in "d20260102:0:login", or its sheet, as in "sheet:d20260102:0:17".
func (r Ref) Location() Location {
	if r.IsSummary() {
		return SummaryAt(r.Page.Lane, r.Summary().Name())
	}
	name := make([]byte, 0, 32+len(r.Event))
	if r.Sheet { // or else slot 7 would have the name of an event called "7"
		name = append(name, "sheet:"...)
	}
	name = append(name, "mhd"[r.Bucket.Tier])
	if r.Bucket.Tier == calendar.Day {
		name = strconv.AppendInt(name, int64(r.Bucket.Date), 10)
	} else {
		name = time.Unix(r.Bucket.Start, 0).UTC().AppendFormat(name, "20060102T1504")
	}
	name = strconv.AppendInt(append(name, ':'), int64(r.Page.Number), 10)
	name = append(name, ':')
	if r.Sheet {
		name = strconv.AppendInt(name, int64(bitpage.SlotOf(r.Event)), 10)
	} else {
		name = append(name, r.Event...)
	}
	return Location{Lane: r.Page.Lane, Name: string(name), Sheet: r.Sheet}
}

// Member is the member of the busy list for a page on its bucket's day.
func (r Ref) Member() string {
	return strconv.Itoa(int(r.Bucket.Date)) + ":" + strconv.Itoa(int(r.Page.Number)) + ":" + r.Event
}

// AppendRefs appends a page like the given one in each of the buckets.
func AppendRefs(refs []Ref, like Ref, buckets []calendar.Bucket) []Ref {
	for _, bucket := range buckets {
		like.Bucket = bucket
		refs = append(refs, like)
	}
	return refs
}
