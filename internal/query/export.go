package query

import (
	"context"
	"iter"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
)

const (
	// partRows is the most rows in one part of an export. A row is one user of one event in one step.
	partRows = 8192
	// namesAtOnce and rowsAtOnce are the most users that are looked up together, and the most rows that wait for that.
	namesAtOnce = 64 << 10
	rowsAtOnce  = 4 * namesAtOnce
)

// Exported is a part of an export. Package aggregator describes the fields.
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
func (e *Engine) Export(
	ctx context.Context, term Term, filter Filter, unit calendar.Step, ids []string,
) iter.Seq2[Exported, error] {
	return func(yield func(Exported, error) bool) {
		x := &exporter{engine: e, selector: term.Event, filter: filter, unit: unit, ids: ids, yield: yield}
		if err := x.run(ctx, term.Window); err != nil && !x.stopped {
			yield(Exported{}, err)
		}
	}
}

// exporter reads an export batch by batch, and sends each batch in parts.
type exporter struct {
	engine   *Engine
	selector string
	filter   Filter
	unit     calendar.Step
	ids      []string
	span     calendar.Span // of the whole export

	yield    func(Exported, error) bool
	stopped  bool     // the consumer wants no more
	part     Exported // is being filled
	partRows int
}

func (x *exporter) run(ctx context.Context, window calendar.Window) error {
	batch, err := Run(ctx, x.engine, x.filter, func(attempt *Attempt) (*exportBatch, error) {
		return x.readFirstBatch(ctx, attempt, window)
	})
	if err != nil {
		return err
	}
	if batch == nil {
		x.sendPart()
		return nil
	}
	for {
		next := batch.until
		err := x.sendBatch(ctx, batch)
		if redisrun.IsStale(err) {
			return redisrun.Advise(redisrun.Stale, "Redis has lost part of the dictionary meanwhile: export again", err)
		}
		if err != nil || x.stopped || next.start == x.span.End {
			return err
		}
		batch, err = Run(ctx, x.engine, x.filter, func(attempt *Attempt) (*exportBatch, error) {
			return x.readBatch(ctx, attempt, next)
		})
		if err != nil {
			return err
		}
	}
}

// readFirstBatch settles the window too, since the first reading may show that
// the retention has changed. It returns nil if no step of the window has begun.
func (x *exporter) readFirstBatch(ctx context.Context, attempt *Attempt, window calendar.Window) (*exportBatch, error) {
	span, err := x.spanOf(ctx, attempt, window)
	if err != nil {
		return nil, err
	}
	x.span = span
	if span.Start == span.End {
		x.part.Coverage = Coverage{From: attempt.Calendar.Time(span.Start), To: attempt.Calendar.Time(span.End)}
		return nil, nil
	}
	return x.readBatch(ctx, attempt, exportKey{start: span.Start})
}

// spanOf returns the span of the whole export. It asks Redis only if the window reaches days that have not begun.
func (x *exporter) spanOf(ctx context.Context, attempt *Attempt, window calendar.Window) (calendar.Span, error) {
	cal, now := &attempt.Calendar, attempt.Now
	begun, err := cal.ExportSpan(window, x.unit, now, 0)
	if err != nil {
		return calendar.Span{}, err
	}
	widest, err := cal.ExportSpan(window, x.unit, now, cal.LastDay(now))
	if err != nil || widest == begun {
		return begun, err
	}
	lastMarked, err := attempt.lastMarkedDay(ctx, x.selector)
	if err != nil {
		return calendar.Span{}, err
	}
	return cal.ExportSpan(window, x.unit, now, lastMarked)
}

func (x *exporter) sendPart() {
	part := x.part
	if !x.stopped {
		x.stopped = !x.yield(part, nil)
	}
	x.part.Groups = nil
	x.partRows = 0
}

// exportRow is one user of one event in one step.
type exportRow struct {
	key *exportKey
	bit bitpage.Bit
}

// sendBatch gathers rows from many events before it looks their names up, since each look-up takes round trips.
func (x *exporter) sendBatch(ctx context.Context, batch *exportBatch) error {
	x.part.Coverage = batch.coverage
	var rows []exportRow
	users := bitpage.Pages{}
	distinct := 0
	for row := range batch.rows() {
		rows = append(rows, row)
		if users[row.bit.Page] == nil {
			users[row.bit.Page] = roaring.New()
		}
		isNew := users[row.bit.Page].CheckedAdd(row.bit.Offset)
		if isNew {
			distinct++
		}
		if distinct < namesAtOnce && len(rows) < rowsAtOnce {
			continue
		}
		if err := x.sendRows(ctx, batch.reading, rows, users); err != nil || x.stopped {
			return err
		}
		rows = rows[:0]
		users = bitpage.Pages{}
		distinct = 0
	}
	if err := x.sendRows(ctx, batch.reading, rows, users); err != nil {
		return err
	}
	x.sendPart()
	return nil
}

// sendRows leaves out the users who have been erased meanwhile, and keeps the last part open.
func (x *exporter) sendRows(ctx context.Context, r *Reading, rows []exportRow, users bitpage.Pages) error {
	ids := map[bitpage.Bit]string{}
	directory := r.keptDirectory()
	for user, err := range directory.users(ctx, users, namesAtOnce) {
		if err != nil {
			return err
		}
		ids[user.bit] = user.id
	}
	for _, row := range rows {
		id, known := ids[row.bit]
		if !known {
			continue
		}
		if x.partRows == partRows {
			x.sendPart()
		}
		group := x.groupFor(row.key, &r.attempt.Calendar)
		group.IDs = append(group.IDs, id)
		x.partRows++
	}
	return nil
}

// groupFor returns the part's last group, which it starts unless that is of the key already.
func (x *exporter) groupFor(key *exportKey, cal *calendar.Calendar) *ExportGroup {
	if n := len(x.part.Groups); n > 0 {
		last := &x.part.Groups[n-1]
		if last.Event == key.event && last.At.Unix() == key.start {
			return last
		}
	}
	x.part.Groups = append(x.part.Groups, ExportGroup{At: cal.Time(key.start), Event: key.event})
	return &x.part.Groups[len(x.part.Groups)-1]
}
