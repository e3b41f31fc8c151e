package query

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
)

const (
	// partRows is the most in one part, and namesAtOnce the most names that are looked up and held together.
	partRows    = 8192
	namesAtOnce = 64 << 10
)

// Exported is a part of an export. Its edges are those of the whole.
type Exported struct {
	Groups []ExportGroup
	Coverage
}

// ExportGroup is users of one event in the step that starts at a time.
type ExportGroup struct {
	At    time.Time
	Event string
	IDs   []string
}

// Export yields the users of each of a term's events, step by step, in at least one part. Unless ids
// is nil, only those users count. Between parts it holds one batch, and nothing that other queries wait for.
func (e *Engine) Export(ctx context.Context, term Term, step calendar.Step, ids []string) iter.Seq2[Exported, error] {
	return func(yield func(Exported, error) bool) {
		x := &exporter{Engine: e, selector: term.Event, step: step, ids: ids, yield: yield}
		if err := x.run(ctx, term.Window); err != nil && !x.stopped {
			yield(Exported{}, err)
		}
	}
}

type exporter struct {
	*Engine
	selector string
	step     calendar.Step
	ids      []string
	span     calendar.Span

	yield   func(Exported, error) bool
	stopped bool
	part    Exported
	rows    int // in the part
}

func (x *exporter) run(ctx context.Context, window calendar.Window) error {
	// The window is settled with the first batch, which may show that the retention has changed.
	b, err := Run(ctx, x.Engine, func(m Attempt) (_ *exportBatch, err error) {
		if x.span, err = m.ExportSpan(window, x.step, m.now); err != nil || x.span.Start == x.span.End {
			x.part.From, x.part.To = m.Time(x.span.Start), m.Time(x.span.End)
			return nil, err
		}
		return x.readBatch(ctx, m, exportKey{start: x.span.Start})
	})
	if b == nil && err == nil {
		x.send()
	}
	for b != nil && err == nil {
		next := b.until
		if err := x.sendBatch(ctx, b); redisrun.CauseOf(err) == redisrun.Stale {
			return redisrun.Advise(redisrun.Stale, "Redis has lost part of the dictionary meanwhile: export again", err)
		} else if err != nil || x.stopped || next.start == x.span.End {
			return err
		}
		b, err = Run(ctx, x.Engine, func(m Attempt) (*exportBatch, error) { return x.readBatch(ctx, m, next) })
	}
	return err
}

func (x *exporter) send() {
	part := x.part
	part.Warnings = slices.Clone(part.Warnings) // the batch's later parts have the same
	x.stopped = x.stopped || !x.yield(part, nil)
	x.part.Groups, x.rows = nil, 0
}

// exportRow is one user in one place.
type exportRow struct {
	*exportKey
	bitpage.Bit
}

// sendBatch gathers rows from many events before it looks their names up, since each look-up takes round trips.
func (x *exporter) sendBatch(ctx context.Context, b *exportBatch) error {
	const mostRows = 4 * namesAtOnce
	x.part.Coverage = b.coverage
	rows, users, names := []exportRow{}, bitpage.Pages{}, 0
	for r := range b.rows() {
		if users[r.Page] == nil {
			users[r.Page] = roaring.New()
		}
		if rows = append(rows, r); users[r.Page].CheckedAdd(r.Offset) {
			names++
		}
		if names == namesAtOnce || len(rows) == mostRows {
			if err := x.sendRows(ctx, b, rows, users); err != nil || x.stopped {
				return err
			}
			rows, users, names = rows[:0], bitpage.Pages{}, 0
		}
	}
	if err := x.sendRows(ctx, b, rows, users); err != nil {
		return err
	}
	x.send()
	return nil
}

// sendRows leaves out the users who have been erased meanwhile, and keeps the last part open.
func (x *exporter) sendRows(ctx context.Context, b *exportBatch, rows []exportRow, users bitpage.Pages) error {
	ids, directory := map[bitpage.Bit]string{}, b.directory()
	for page, offsets := range users {
		for member, err := range directory.members(ctx, page, offsets, 0, namesAtOnce) {
			if err != nil {
				return err
			}
			ids[bitpage.Bit{Page: page, Offset: member.offset}] = member.id
		}
	}
	for _, r := range rows {
		id, known := ids[r.Bit]
		if !known {
			continue
		}
		if x.rows == partRows {
			x.send()
		}
		groups := x.part.Groups
		if last := len(groups) - 1; last < 0 || groups[last].Event != r.event || groups[last].At.Unix() != r.start {
			groups = append(groups, ExportGroup{At: b.Time(r.start), Event: r.event})
		}
		group := &groups[len(groups)-1]
		group.IDs, x.part.Groups, x.rows = append(group.IDs, id), groups, x.rows+1
	}
	return nil
}
