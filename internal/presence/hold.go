package presence

import "time"

const (
	// holdFor is time for every process to deliver its pending marks, and to send again what Redis has lost.
	holdFor = 10 * time.Second
	// longestHold lets users leave even while one setback follows another.
	longestHold = 3 * holdFor
)

// hold is a time in which absent users stay in a view, since their marks may be on the way.
type hold struct{ since, until time.Time }

func (h *hold) extend(now time.Time) {
	if h.until = now.Add(holdFor); h.since.IsZero() {
		h.since = now
	}
}

// lasts ends the hold if its time has come.
func (h *hold) lasts(now time.Time) bool {
	if !now.Before(h.until) || now.Sub(h.since).Abs() >= longestHold {
		*h = hold{}
	}
	return !h.since.IsZero()
}
