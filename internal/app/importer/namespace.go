package importer

import (
	"cmp"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
)

const (
	// maxLead is how far ahead the server lets a mark be.
	maxLead = 5 * time.Minute
	// clockSlack allows for a server whose clock is behind ours.
	clockSlack = time.Hour
)

// Namespace is what is known of where the rows go. With a zero Calendar, the
// server alone judges what is too old.
type Namespace struct {
	Calendar calendar.Calendar
	// Now defaults to the local clock.
	Now func() time.Time
}

func (n Namespace) now() time.Time {
	if n.Now == nil {
		return time.Now()
	}
	return n.Now()
}

// checkTime refuses a time that the server would. The server would refuse the whole batch, and could not name the line.
func (n Namespace) checkTime(at time.Time) (SkipCause, error) {
	now := n.now()
	if at.Sub(now) > maxLead && n.DateAhead(at) == 0 {
		return InFuture, fmt.Errorf("%s is in the future (it is %s now): "+
			"check --time-zone, --time-format and the clock",
			at.Format(time.RFC3339), now.In(at.Location()).Format(time.RFC3339))
	}
	if n.Calendar.Zone != nil {
		if err := n.Calendar.CheckKept(at, now); err != nil {
			return TooOld, err
		}
	}
	return "", nil
}

// DateAhead returns the date of a day that starts at a time still to come, if that date has begun elsewhere, or else 0.
// An export has such rows, and they can be stored only as marks for that date.
// Where the namespace's zone is not known, the time's own stands in, since an export writes its times in the namespace's.
func (n Namespace) DateAhead(at time.Time) calendar.Date {
	now := n.now()
	if !at.After(now) {
		return 0
	}
	days := calendar.Calendar{Zone: cmp.Or(n.Calendar.Zone, at.Location())}
	date := days.DateAt(at)
	if !at.Equal(days.Time(days.StartOf(date))) || date > calendar.LatestDate(now) {
		return 0
	}
	return date
}

// Slot returns the earliest time that gives the same answers as at: its
// minute, or the start of its day once that is all that is kept of it.
func (n Namespace) Slot(at time.Time) time.Time {
	if n.Calendar.Zone != nil {
		buckets := n.Calendar.Buckets(at.Unix())
		if n.Calendar.TTL(buckets[calendar.Hour], n.now()) < -clockSlack {
			return time.Unix(buckets[calendar.Day].Start, 0).UTC()
		}
	}
	return time.Unix(calendar.MinuteOf(at), 0).UTC()
}
