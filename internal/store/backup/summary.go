package backup

import (
	"errors"
	"io"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
)

// Summary is what a whole backup holds.
type Summary struct {
	Header
	// Marks counts each user once in each minute, hour and day of each event.
	Marks  int64
	origin string
	// days has the marks of each day that has any.
	days map[calendar.Bucket]uint64
}

// Summarize reads a backup to its end, and says what it holds or what is wrong with it.
func Summarize(r io.Reader) (Summary, error) {
	d, err := newDecoder(r)
	if err != nil {
		return Summary{}, err
	}
	s := Summary{Header: d.Header, days: map[calendar.Bucket]uint64{}}
	err = d.walk(itemHandlers{row: func(next fileRow) error {
		s.Marks += int64(next.users.GetCardinality())
		if next.bucket.Tier == calendar.Day && !next.users.IsEmpty() {
			s.days[next.bucket] += next.users.GetCardinality()
		}
		return nil
	}})
	s.origin = d.note.origin
	return s, err
}

// DaysLostSince counts the days of an earlier backup that this one should still keep, but that
// lie before all of its own, or of whose marks it has under half.
// That shows a server which has lost its data and begun again.
// Between two backups of one namespace it is 0, since an erase or a drop can rightly empty a day.
func (s Summary) DaysLostSince(earlier Summary) (lost int) {
	if s.origin != "" && s.origin == earlier.origin {
		return 0
	}
	first := s.Began().Unix()
	for day := range s.days {
		first = min(first, day.Start)
	}
	for day, marks := range earlier.days {
		// A backup of an earlier release does not say whose it is, so an erase may explain a smaller day.
		hasShrunk := earlier.origin != "" && s.days[day] < marks/2
		if (day.End <= first || hasShrunk) && s.keeps(day, s.Began()) {
			lost++
		}
	}
	return lost
}

// keeps reports whether the backup's own retention still covers a bucket.
func (h Header) keeps(bucket calendar.Bucket, now time.Time) bool {
	return calendar.Calendar{Zone: h.Zone, Keep: h.Keep}.Kept(bucket, now)
}

var errNotEmpty = errors.New("the backup is not empty")

// IsEmpty reports whether a backup is sound and holds neither a mark nor an erase. It stops reading at the first.
func IsEmpty(r io.Reader) bool {
	d, err := newDecoder(r)
	if err != nil {
		return false
	}
	return d.walk(itemHandlers{
		erase: func(store.EraseLogEntry) error { return errNotEmpty },
		row:   func(fileRow) error { return errNotEmpty },
	}) == nil
}
