package aggregator

import (
	"cmp"
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/flushapi"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/intake"
	"github.com/rollcall/rollcall/internal/store/write"
)

var errPlaceholder = fault.New(ErrBadID, "the ID stands for a missing value; mark only known users, or pass exact=true (--exact-ids) if it is a real ID")

func init() {
	intake.MarkerOf = func(agg any) intake.Marker { return marker{agg.(*Aggregator)} }
}

// marker is an [intake.Marker], which describes each method.
type marker struct{ agg *Aggregator }

func (m marker) Log() *zap.Logger { return m.agg.log }

func (m marker) CountRefused(kind error, marks int) { _ = m.agg.counters.refuse(kind, marks) }

func (m marker) MarkPartly(items []intake.Item, refusals *intake.Refusals) error {
	batch := newPartialBatch(m.agg, items, refusals)
	batch.check()
	return batch.take()
}

func (m marker) MarkPartlySync(ctx context.Context, items []intake.Item, refusals *intake.Refusals) error {
	batch := newPartialBatch(m.agg, items, refusals)
	err := m.agg.learnWhatIsKept(ctx, batch.items)
	batch.check()
	if err != nil {
		return cmp.Or(batch.take(), err)
	}
	m.agg.bypassFilter(batch.checked)
	err = m.agg.flusher.Deliver(ctx, batch.take, ownedBy(batch.checked))
	if givenUp, ok := errors.AsType[*flushapi.GivenUpError](err); ok {
		batch.refuseGivenUp(givenUp.Refusals) // which the flusher has counted
		return nil
	}
	return err
}

// partialBatch is a batch whose IDs are taken or refused one by one.
type partialBatch struct {
	agg      *Aggregator
	refusals *intake.Refusals
	items    []Marks
	starts   []int          // the position of each item's first ID
	ids      int            // in all items
	checked  []buffer.Marks // each item without the IDs that were refused before the buffer saw them
}

func newPartialBatch(agg *Aggregator, items []intake.Item, refusals *intake.Refusals) *partialBatch {
	p := &partialBatch{agg: agg, refusals: refusals, items: make([]Marks, len(items)), starts: make([]int, len(items))}
	for i, item := range items {
		p.items[i], p.starts[i] = Marks(item), p.ids
		p.ids += len(item.IDs)
	}
	return p
}

func (p *partialBatch) check() {
	p.checked = make([]buffer.Marks, len(p.items))
	good := make([]string, 0, p.ids-p.refusals.Len())
	for i, item := range p.items {
		first := len(good)
		for index, id := range item.IDs {
			if !item.Exact && ident.IsPlaceholder(id) {
				p.refusals.Add(p.starts[i]+index, 1, errPlaceholder)
			}
			if p.refusals.Reason(p.starts[i]+index) == nil {
				good = append(good, id)
			}
		}
		if item.IDs = good[first:]; len(item.IDs) == 0 {
			continue
		}
		var one [1]buffer.Marks
		if checked, err := p.agg.checkBatch(one[:0], []Marks{item}); err != nil {
			p.refuseItem(i, err)
		} else {
			p.checked[i] = checked[0]
		}
	}
}

func (p *partialBatch) refuseItem(item int, reason error) {
	p.refusals.Add(p.starts[item], len(p.items[item].IDs), reason)
}

func (p *partialBatch) take() error {
	err := p.agg.buffer.MarkPartly(p.checked, func(item int, reason error) {
		p.agg.noteRefusal(reason, p.checked[item])
		p.refuseItem(item, reason)
	})
	p.agg.noteRefusal(err, p.checked...)
	for kind, marks := range p.refusals.Kinds {
		_ = p.agg.counters.refuse(kind, marks)
	}
	return p.agg.counters.refuse(err, p.ids-p.refusals.Len())
}

func (p *partialBatch) refuseGivenUp(givenUp []write.Refusal) {
	byMinute := map[eventMinute][]write.Refusal{}
	for _, refusal := range givenUp {
		key := eventMinute{refusal.Event, refusal.Minute}
		byMinute[key] = append(byMinute[key], refusal)
	}
	for i, marks := range p.checked {
		for _, refusal := range byMinute[eventMinute{marks.Event, marks.Minute}] {
			for index, id := range p.items[i].IDs {
				if refusal.Users.Has(id) {
					p.refusals.Add(p.starts[i]+index, 1, refusal.Err)
				}
			}
		}
	}
}
