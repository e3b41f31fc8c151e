package live

import "time"

const (
	// holdFor is time for every process to deliver its pending marks, and to send again what Redis has lost.
	holdFor = 10 * time.Second
	// longestHold lets users leave even while one fault follows another. It counts only time in which Redis answers.
	longestHold = 3 * holdFor
)

// hold is a time in which absent users stay in a view, since their marks may be on the way.
type hold struct {
	until    time.Time
	lastPoll time.Time
	spent    time.Duration
}

func (h *hold) extend(now time.Time) { h.until = now.Add(holdFor) }

// lasts takes in a good poll, one of those that come every period, and ends the hold if its time has come.
func (h *hold) lasts(now time.Time, period time.Duration) bool {
	if !h.lastPoll.IsZero() {
		h.spent += min(now.Sub(h.lastPoll).Abs(), period)
	}
	if h.lastPoll = now; !now.Before(h.until) || h.spent >= longestHold {
		*h = hold{}
	}
	return !h.until.IsZero()
}
