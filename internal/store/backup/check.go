package backup

import (
	"context"
	"io"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// This file has what a restore finds out, and refuses, before it writes anything.

// contents is what the first reading of a backup has found.
type contents struct {
	header Header
	footer footer
	note   sourceNote
	// size and checksum are those of the whole backup.
	size     int64
	checksum uint64

	// latest is the highest score that the backup knows of in each lane.
	latest [allLanes]int64
	// events is the named ones with rows that the target will keep.
	events        map[string]bool
	names, erases int
	// earliest is the start of each tier's first row, or 0 if it has none.
	earliest [len(calendar.Tiers)]int64
	// marksInDaysLeftOut is those that the backup's retention still covers, but not the target's.
	marksInDaysLeftOut int64
}

// spareEvents is how many events past the limit a backup may name before it is
// refused unread. Some may turn out to have been dropped.
const spareEvents = 10_000

// check reads the whole backup, and notes the erases that were made while it was taken.
func (r *restoreRun) check(ctx context.Context, backup io.Reader) (*contents, error) {
	d, err := newDecoder(backup)
	if err != nil {
		return nil, err
	}
	if err := r.plan(ctx, d.Header); err != nil {
		return nil, err
	}
	c := &contents{header: d.Header, latest: d.began, events: map[string]bool{}}
	now := r.store.Now()
	err = d.walk(itemHandlers{
		frame: func(int64) error {
			store.ReportProgress(ctx, 0, 0)
			if len(c.events)-spareEvents > max(r.config.Limits.Events, r.found.NamedEvents) {
				return r.tooManyEvents(len(c.events))
			}
			return ctx.Err()
		},
		erase: func(entry store.EraseLogEntry) error {
			c.erases++
			c.latest[entry.Lane] = max(c.latest[entry.Lane], entry.Score)
			if entry.Score > d.began[entry.Lane] {
				r.erased.note(entry)
			}
			return nil
		},
		name: func(uint32, nameSpan) { c.names++ },
		row: func(next fileRow) error {
			c.countRow(next, &r.planned.Calendar, now)
			return nil
		},
	})
	c.footer = d.footer
	c.note = d.note
	c.size = d.read
	c.checksum = d.sum.Sum64()
	return c, err
}

// countRow takes in a row, given the calendar that the target will have.
func (c *contents) countRow(r fileRow, target *calendar.Calendar, now time.Time) {
	earliest := &c.earliest[r.bucket.Tier]
	if !r.users.IsEmpty() && (*earliest == 0 || r.bucket.Start < *earliest) {
		*earliest = r.bucket.Start
	}
	isKept := target.TTL(r.bucket, now) > 0
	if !isKept && r.bucket.Tier == calendar.Day && c.header.keeps(r.bucket, now) {
		c.marksInDaysLeftOut += int64(r.users.GetCardinality())
	}
	if isKept && !c.events[r.event] && r.event != ident.DefaultEvent {
		c.events[strings.Clone(r.event)] = true
	}
}

// plan settles the zone and the retention that the restore goes by.
func (r *restoreRun) plan(ctx context.Context, backup Header) (err error) {
	r.found, err = r.store.ReadRepaired(ctx, store.MetadataScope{EventList: true})
	if err != nil {
		return err
	}
	if r.adopts {
		r.adopts, err = r.store.NeverWritten(ctx, r.found)
		if err != nil {
			return err
		}
	}
	r.planned = r.found.Policy
	if r.adopts {
		r.planned = r.store.Adopting(r.found, backup.Zone, backup.Keep)
	}
	return r.checkZone(backup, r.planned.Calendar.Zone)
}

func (r *restoreRun) checkZone(backup Header, zone *time.Location) error {
	if calendar.SameZone(backup.Zone, zone) {
		return nil
	}
	return fault.New(fault.ErrConflict, "the backup's days are those of zone %s, but prefix %q uses %s: "+
		"restore it into a --prefix that has no marks, with --zone unset or --zone %[1]s",
		backup.Zone, r.store.Prefix, zone)
}

// gaps returns for each tier the time before which the backup lacks its buckets. That
// is 0 for minutes and hours if no coarser row shows a user in the time that they lack.
func (c *contents) gaps() [len(calendar.Tiers)]int64 {
	since := c.footer.wholeSince
	hasUsersBefore := func(tier calendar.Tier, instant int64) bool {
		return c.earliest[tier] != 0 && c.earliest[tier] < instant
	}
	if hasUsersBefore(calendar.Day, since[calendar.Hour]) {
		return since
	}
	since[calendar.Hour] = 0
	if !hasUsersBefore(calendar.Hour, since[calendar.Minute]) {
		since[calendar.Minute] = 0
	}
	return since
}

// checkRetention refuses a target that would leave days out, or could not tell who has been erased.
func (r *restoreRun) checkRetention() error {
	if leftOut := r.contents.marksInDaysLeftOut; leftOut > 0 && !r.config.Partial {
		return fault.New(fault.ErrConflict, "the backup keeps days for %s but prefix %q only for %s, "+
			"which would leave out %d marks, so nothing was restored: "+
			"raise the retention with `rollcall settings --keep-days %[1]s`, "+
			"or accept the loss with partial=true (--partial, RestorePartial)",
			calendar.FormatDuration(r.contents.header.Keep[calendar.Day]), r.store.Prefix,
			calendar.FormatDuration(r.planned.Calendar.Keep[calendar.Day]), leftOut)
	}
	if since := r.planned.ErasesSince; r.result.Began.Unix() < since {
		return fault.New(fault.ErrConflict, "the backup of %s could bring back erased users, "+
			"since the erases before %s had expired when --keep-days was raised: "+
			"restore it into a new --prefix",
			r.result.Began.Format(time.DateOnly), r.found.Policy.Calendar.Time(since).Format(time.DateOnly))
	}
	return nil
}

func (r *restoreRun) tooManyEvents(events int) error {
	return fault.New(fault.ErrLimitExceeded, "the backup would bring the namespace to at least %d events, past the limit of %d, "+
		"so nothing was restored: raise --max-events",
		events, r.config.Limits.Events)
}

// checkLimits refuses a backup that does not fit,
// since a part of it would use up the room of new users and events.
func (r *restoreRun) checkLimits(ctx context.Context) error {
	events := r.contents.events
	for _, event := range r.found.EventNames {
		delete(events, event)
	}
	for event := range r.erased.dropped {
		delete(events, event)
	}
	if len(events) > 0 && r.found.NamedEvents+len(events) > r.config.Limits.Events {
		return r.tooManyEvents(r.found.NamedEvents + len(events))
	}

	if err := r.config.Admin.CheckRoomForLog(ctx, r.contents.erases); err != nil {
		return err
	}

	dictionary, _, err := r.store.LookUp(ctx, nil)
	if err != nil || dictionary.Size()+r.contents.names <= r.config.Limits.Names {
		return err
	}
	// The target may have some of the names, and need no others.
	fresh := 0
	return r.eachBatch(itemHandlers{}, func(batch []fileRow) error {
		store.ReportProgress(ctx, 0, 0)
		rows, err := r.sift(batch, r.planned.Calendar, &Restored{})
		if err != nil {
			return err
		}
		return r.users.eachUnresolved(rows, func(_ []uint32, names []string) error {
			_, known, err := r.store.LookUp(ctx, names)
			fresh += len(names) - len(known)
			if err != nil || fresh == 0 || dictionary.Size()+fresh <= r.config.Limits.Names {
				return err
			}
			return fault.New(fault.ErrLimitExceeded, "the backup has %d names and the namespace %d, "+
				"which together pass the limit of %d, so nothing was restored: raise --max-names",
				r.contents.names, dictionary.Size(), r.config.Limits.Names)
		})
	})
}
