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
