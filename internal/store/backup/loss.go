package backup

import (
	"cmp"
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
)

// lossSpan is the time in which history may be missing, in Unix seconds. A from of 0 is all history up to at.
type lossSpan struct{ from, at int64 }

func recordedLoss(found store.Metadata, lostAt int64) lossSpan {
	return lossSpan{found.Meta.RestoredUntil(lostAt), lostAt}
}

func (l lossSpan) isNone() bool { return l.at == 0 || l.from > l.at }

// with returns the least loss that holds both, since a namespace records only one.
func (l lossSpan) with(other lossSpan) lossSpan {
	if other.isNone() {
		return l
	}
	if l.isNone() {
		return other
	}
	return lossSpan{min(l.from, other.from), max(l.at, other.at)}
}

// resume gives the target the source's origin and age, so that the source's other backups count as its own.
func (r *restoreRun) resume(ctx context.Context, found store.Metadata) error {
	source := r.contents.note
	// Without a note, the source is at least as old as its first day.
	created := cmp.Or(source.created, r.contents.earliest[calendar.Day], r.result.Began.Unix())
	return r.store.SetOrigin(ctx, &found.Meta, source.origin, created)
}

// lacking returns what the backup cannot give the target: what its source had lost,
// and the time between the backup and the making of a target that came later.
func (r *restoreRun) lacking(found store.Metadata) lossSpan {
	lacking := lossSpan{r.contents.note.lostFrom, r.contents.footer.lostAt}
	// The source itself still has the record of its evictions, which says more exactly what they may have taken.
	if found.Meta.Origin == r.contents.note.origin && lacking.at <= found.Meta.EvictedAt && lacking.at > found.Meta.LostAt {
		lacking = lossSpan{}
	}
	if r.config.Resumes || found.Meta.EverLost {
		return lacking
	}
	// No process has seen the loss if Redis was emptied while none ran.
	between := lossSpan{r.result.Began.Unix(), min(found.Meta.Created, found.RedisTime.Unix())}
	const copyingTime = 60 // a target that is made right after the backup is a copy
	if between.at-between.from <= copyingTime {
		return lacking
	}
	return lacking.with(between)
}

// recordLacking keeps what the backup lacks from looking like a time without users.
func (r *restoreRun) recordLacking(ctx context.Context) error {
	if err := r.store.NoteWholeSince(ctx, r.contents.gaps()); err != nil {
		return err
	}
	found, err := r.store.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	for limit, spans := range r.contents.note.refused {
		for _, span := range spans {
			r.store.NoteRefusedSpan(store.Limit(limit), span)
		}
	}
	r.store.RecordRefusals(ctx, found)

	own := recordedLoss(found, found.Meta.LostAt)
	all := own.with(r.lacking(found))
	if all == own {
		return nil
	}
	// Only a later loss replaces the start of the recorded one.
	lostAt := max(all.at, own.at+1)
	if err := r.store.NoteLoss(ctx, found.Meta.Epoch, lostAt); err != nil {
		return err
	}
	found, err = r.store.ReadMetadata(ctx)
	if err != nil || found.Meta.LostAt != lostAt { // a new loss, of which nothing is known
		return err
	}
	return r.store.NoteRestored(ctx, found, time.Unix(all.from, 0))
}

// narrowLoss takes what has been restored out of the loss that the metadata records.
// The restore must have been confirmed since the metadata was read.
func (r *restoreRun) narrowLoss(ctx context.Context, found store.Metadata) error {
	own := recordedLoss(found, found.Meta.LostAt)
	firstDay := r.contents.earliest[calendar.Day]
	if r.contents.marksInDaysLeftOut > 0 || own.at == 0 || firstDay == 0 || firstDay > own.at {
		return nil
	}
	if found.Meta.Origin == r.contents.note.origin && r.result.Began.Unix() > own.at { // the backup lacks the same
		return nil
	}
	own.from = max(own.from, r.result.Began.Unix())
	left := own.with(r.lacking(found))
	if left.isNone() { // the backup is of a source that outlasted the loss, as in a move
		return r.store.ClearLoss(ctx, &found.Meta)
	}
	return r.store.NoteRestored(ctx, found, time.Unix(left.from, 0))
}
