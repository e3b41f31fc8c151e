package bridge

import (
	"context"
	"maps"
	"strconv"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

const (
	intakeEvery = time.Second
	// newestMinutes is how many of the latest keys every read covers.
	newestMinutes = 3
)

// Intake takes in the users that the other service sets. They go straight to
// Redis, never through the buffer, since the keys can be read again. It is not
// safe for concurrent use.
type Intake struct {
	keys *MinuteKeys
	from int64                     // the first minute that is still to read
	seen map[int64]*roaring.Bitmap // what the newest minutes last held
	// readAt is when the last whole read began. New bits are no older, so
	// only erasures learnt of since then can concern them.
	readAt   time.Time
	erasures []store.Erasures
	// caughtUp is set once all minutes have been read, after which a new bit is a user who has just come.
	caughtUp bool
	matcher  matcher
}

// NewIntake returns an intake that has read nothing yet.
func NewIntake(keys *MinuteKeys) *Intake {
	return &Intake{
		keys:    keys,
		seen:    map[int64]*roaring.Bitmap{},
		readAt:  time.Now().Add(-intakeEvery),
		matcher: matcher{keys: keys},
	}
}

// Warning says why the keys do not seem to be those of the other service, or returns "".
// Unlike the other methods, it is safe for concurrent use.
func (in *Intake) Warning() string {
	if message := in.matcher.warning.Load(); message != nil {
		return *message
	}
	return ""
}

// Due reports whether it is time to read again.
func (in *Intake) Due() bool { return time.Since(in.readAt) >= intakeEvery }

// StartOver makes the next read cover all minutes.
func (in *Intake) StartOver() {
	in.from = 0
	in.caughtUp = false
	clear(in.seen)
}

// NoteErasures keeps the users out of the next read.
func (in *Intake) NoteErasures(erasures store.Erasures) { in.erasures = append(in.erasures, erasures) }

// Mirror copies the entries' small IDs of the default event into the keys, and
// returns the marks that it could not copy.
func (in *Intake) Mirror(ctx context.Context, entries []buffer.Entry) (failed []buffer.Entry, err error) {
	failed, err = in.keys.mirror(ctx, entries)
	if err != nil {
		return failed, err
	}
	// The next read must not take these users for the other service's.
	for _, entry := range entries {
		if !isShared(entry) {
			continue
		}
		if in.seen[entry.Minute] == nil {
			in.seen[entry.Minute] = roaring.New()
		}
		in.seen[entry.Minute].Or(&entry.Users.Small)
	}
	return nil, nil
}

// TakeIn hands write the users who are new in each minute. After an error, the next call goes on from there.
func (in *Intake) TakeIn(ctx context.Context, write func([]buffer.Entry) error) error {
	began := time.Now()
	minutes := in.keys.MinutesAt(in.keys.store.Now())
	newest := minutes[len(minutes)-newestMinutes]
	for _, minute := range minutes {
		if minute < min(in.from, newest) {
			continue
		}
		in.from = minute
		if err := in.takeInMinute(ctx, minute, write); err != nil {
			return err
		}
		maps.DeleteFunc(in.seen, func(minute int64, _ *roaring.Bitmap) bool { return minute < newest })
	}
	in.from = newest
	in.readAt = began
	in.erasures = nil
	in.caughtUp = true
	in.matcher.update(ctx, minutes[len(minutes)-1])
	return nil
}

func (in *Intake) takeInMinute(ctx context.Context, minute int64, write func([]buffer.Entry) error) error {
	ids, err := in.keys.read(ctx, minute)
	if err != nil {
		return err
	}
	users := &ident.Users{Small: *ids.Clone()}
	if seen := in.seen[minute]; seen != nil {
		users.Small.AndNot(seen)
	}
	// IDs past the limit of small ones are stored as names.
	large := users.Small.Iterator()
	for large.AdvanceIfNeeded(ident.SmallLimit); large.HasNext(); {
		users.AddName(strconv.FormatUint(uint64(large.Next()), 10))
	}
	users.Small.RemoveRange(ident.SmallLimit, 1<<32)

	if users.Len() > 0 {
		in.matcher.noteUsers(minute, in.caughtUp)
		entries := []buffer.Entry{{Event: ident.DefaultEvent, Minute: minute, Users: users, Begun: in.readAt}}
		for _, erasures := range in.erasures {
			entries = erasures.Scrub(entries)
		}
		if err := write(entries); err != nil {
			return err
		}
	}
	in.seen[minute] = ids
	return nil
}
