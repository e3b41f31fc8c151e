package calendar

import "time"

// SameZone reports whether two zones cut time alike, as two names of one zone do.
// It compares their offsets from 1970 on, since builds of tzdata differ about earlier times.
func SameZone(a, b *time.Location) bool {
	if a.String() == b.String() {
		return true
	}
	end := time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)
	for at := time.Unix(0, 0); at.Before(end); {
		_, offsetA := at.In(a).Zone()
		_, offsetB := at.In(b).Zone()
		if offsetA != offsetB {
			return false
		}
		next := end
		for _, zone := range [...]*time.Location{a, b} {
			if _, change := at.In(zone).ZoneBounds(); !change.IsZero() && change.Before(next) {
				next = change
			}
		}
		if !next.After(at) { // ZoneBounds can end a leap year a day early
			next = at.Add(time.Hour)
		}
		at = next
	}
	return true
}

// DescribeZone gives a zone's name and its offset at an instant, as in "Etc/GMT+8 (UTC-08:00)".
// The name alone can mislead: that one is eight hours west of Greenwich.
func DescribeZone(zone *time.Location, at time.Time) string {
	if zone.String() == "UTC" {
		return "UTC"
	}
	return zone.String() + " (" + Offset(at.In(zone)) + ")"
}

// Offset gives how far t's zone is ahead of UTC at t, as in "UTC-08:00".
func Offset(t time.Time) string { return t.Format("UTC-07:00") }
