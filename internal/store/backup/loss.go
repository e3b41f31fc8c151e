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
	} else if l.isNone() {
		return other
	}
	return lossSpan{min(l.from, other.from), max(l.at, other.at)}
}

type resumingKey struct{}

// Resuming returns a context for a restore that resumes its source, as a data folder does
// at each start. The time since the backup is then no loss, and the target becomes that source.
func Resuming(ctx context.Context) context.Context {
	return context.WithValue(ctx, resumingKey{}, true)
}

func isResuming(ctx context.Context) bool { return ctx.Value(resumingKey{}) != nil }

// resume gives the target the source's origin and age, so that the source's other backups count as its own.
func (r *restoreRun) resume(ctx context.Context, found store.Metadata) error {
	source := r.contents.note
	// Without a note, the source is at least as old as its first day.
	created := cmp.Or(source.created, r.contents.earliest[calendar.Day], r.Began.Unix())
	return r.Store.SetOrigin(ctx, &found.Meta, source.origin, created)
}

// lacking returns what the backup cannot give the target: what its source had lost,
// and the time between the backup and the making of a target that came later.
func (r *restoreRun) lacking(ctx context.Context, found store.Metadata) lossSpan {
	lacking := lossSpan{r.contents.note.lostFrom, r.contents.lostAt}
	// The source itself still has the record of its evictions, which says more exactly what they may have taken.
	if found.Meta.Origin == r.contents.note.origin && lacking.at <= found.Meta.EvictedAt && lacking.at > found.Meta.LostAt {
		lacking = lossSpan{}
	}
	if isResuming(ctx) || found.Meta.EverLost {
		return lacking
	}
	// No process has seen the loss if Redis was emptied while none ran.
	between := lossSpan{r.Began.Unix(), min(found.Meta.Created, found.RedisTime.Unix())}
	const copyingTime = 60 // a target that is made right after the backup is a copy
	if between.at-between.from <= copyingTime {
		return lacking
	}
	return lacking.with(between)
}

// recordLacking keeps what the backup lacks from looking like a time without users.
func (r *restoreRun) recordLacking(ctx context.Context) error {
	if err := r.Store.NoteWholeSince(ctx, r.contents.gaps()); err != nil {
		return err
	}
	found, err := r.Store.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	for limit, spans := range r.contents.note.refused {
		for _, span := range spans {
			r.Store.NoteRefusedSpan(store.Limit(limit), span)
		}
	}
	r.Store.RecordRefusals(ctx, found)

	own := recordedLoss(found, found.Meta.LostAt)
	all := own.with(r.lacking(ctx, found))
	if all == own {
		return nil
	}
	// Only a later loss replaces the start of the recorded one.
	lostAt := max(all.at, own.at+1)
	if err := r.Store.NoteLoss(ctx, found.Meta.Epoch, lostAt); err != nil {
		return err
	}
	found, err = r.Store.ReadMetadata(ctx)
	if err != nil || found.Meta.LostAt != lostAt { // a new loss, of which nothing is known
		return err
	}
	return r.Store.NoteRestored(ctx, found, time.Unix(all.from, 0))
}

// narrowLoss takes what has been restored out of the survey's loss. The restore must have been confirmed since that survey.
func (r *restoreRun) narrowLoss(ctx context.Context, found store.Metadata) error {
	own, firstDay := recordedLoss(found, found.Meta.LostAt), r.contents.earliest[calendar.Day]
	if r.contents.marksInDaysLeftOut > 0 || own.at == 0 || firstDay == 0 || firstDay > own.at {
		return nil
	}
	if found.Meta.Origin == r.contents.note.origin && r.Began.Unix() > own.at { // the backup lacks the same
		return nil
	}
	own.from = max(own.from, r.Began.Unix())
	left := own.with(r.lacking(ctx, found))
	if left.isNone() { // the backup is of a source that outlasted the loss, as in a move
		return r.Store.ClearLoss(ctx, &found.Meta)
	}
	return r.Store.NoteRestored(ctx, found, time.Unix(left.from, 0))
}
