package aggregator

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rollcall/rollcall/flush"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store/write"
)

var errPlaceholder = fault.New(ErrBadID,
	"the ID stands for a missing value; mark only known users, or pass exact=true (--exact-ids) if it is a real ID")

// MarkPartial is [Aggregator.MarkBatch] for a batch from many senders, in which one bad mark must not
// spoil the rest. It takes the marks that it can, and adds the others to refusals: IDs that are
// not valid, placeholders, and all the IDs of an item whose event or time it cannot take.
//
// It skips the IDs that refusals holds already, and counts every refused ID in [Stats].
// Pass new refusals with each batch, or nil if the reasons are of no interest.
// An error, such as ErrBufferFull, means that it has taken nothing.
func (a *Aggregator) MarkPartial(refusals *Refusals, batch ...Marks) error {
	return a.checkPartial(batch, refusals).take()
}

// MarkPartialSync is [Aggregator.MarkPartial], and returns once the marks are in Redis. It also adds
// to refusals the IDs that the flush gave up. After ErrUnavailable the marks stay pending.
func (a *Aggregator) MarkPartialSync(ctx context.Context, refusals *Refusals, batch ...Marks) error {
	err := a.learnWhatIsKept(ctx, batch)
	partial := a.checkPartial(batch, refusals)
	if err != nil { // without Redis the marks are taken all the same
		return cmp.Or(partial.take(), err)
	}
	a.bypassFilter(partial.checked)
	err = a.flusher.Deliver(ctx, partial.take, ownedBy(partial.checked))
	if givenUp, ok := errors.AsType[*flush.GivenUpError](err); ok {
		partial.refuseGivenUp(givenUp.Refusals) // which the flusher has counted
		return nil
	}
	return err
}

// explainedPerKind is how many IDs keep their error's message. The others keep only
// its kind, since a message can be a hundred times as long as the ID that it is about.
const explainedPerKind = 100

// Refusals says which IDs of a batch [Aggregator.MarkPartial] has refused, and why. An ID's position
// counts from 0 through all the items of the batch. The zero value holds none.
// It is not safe for concurrent use.
type Refusals struct {
	reasons []error // by position
	byKind  map[error]int
}

// Add refuses count IDs from a position on, except those that have a reason already. A caller that
// decodes a batch can so refuse the IDs that it cannot read, and leave the others at their positions.
// The reason should be one of this package's Err values.
func (r *Refusals) Add(position, count int, reason error) {
	if r.byKind == nil {
		r.byKind = map[error]int{}
	}
	for len(r.reasons) < position+count {
		r.reasons = append(r.reasons, nil)
	}
	kind := fault.KindOf(reason)
	for i := position; i < position+count; i++ {
		if r.reasons[i] != nil {
			continue
		}
		r.byKind[kind]++
		if r.byKind[kind] > explainedPerKind {
			reason = kind
		}
		r.reasons[i] = reason
	}
}

// Reason returns why the ID at a position was refused, or nil if it was not. Past the first
// 100 of a kind, such as ErrBadID, the error is that kind alone and does not name the value.
func (r *Refusals) Reason(position int) error {
	if position >= len(r.reasons) {
		return nil
	}
	return r.reasons[position]
}

// Len returns the number of refused IDs.
func (r *Refusals) Len() int {
	total := 0
	for _, count := range r.byKind {
		total += count
	}
	return total
}

// partialBatch is a batch whose IDs are taken or refused one by one.
type partialBatch struct {
	agg      *Aggregator
	refusals *Refusals
	items    []Marks
	starts   []int          // the position of each item's first ID
	ids      int            // in all items
	checked  []buffer.Marks // each item without the IDs that were refused before the buffer saw them
}

// checkPartial refuses all that can be refused without the buffer.
func (a *Aggregator) checkPartial(items []Marks, refusals *Refusals) *partialBatch {
	if refusals == nil {
		refusals = &Refusals{}
	}
	p := &partialBatch{
		agg:      a,
		refusals: refusals,
		items:    items,
		starts:   make([]int, len(items)),
		checked:  make([]buffer.Marks, len(items)),
	}
	for i, item := range items {
		p.starts[i] = p.ids
		p.ids += len(item.IDs)
	}
	now := a.now()
	good := make([]string, 0, p.unrefused()) // one array for all the items
	for i := range items {
		first := len(good)
		good = p.appendGoodIDs(good, i)
		if len(good) > first {
			p.checkItem(i, good[first:], now)
		}
	}
	return p
}

// unrefused returns the number of IDs that have not been refused so far.
func (p *partialBatch) unrefused() int { return max(p.ids-p.refusals.Len(), 0) }

// appendGoodIDs refuses the IDs of an item that are not users, and appends the others.
func (p *partialBatch) appendGoodIDs(good []string, item int) []string {
	for index, id := range p.items[item].IDs {
		position := p.starts[item] + index
		if p.refusals.Reason(position) != nil {
			continue
		}
		err := ident.Check(id)
		if err == nil && !p.items[item].Exact && ident.IsPlaceholder(id) {
			err = errPlaceholder
		}
		if err != nil {
			p.refusals.Add(position, 1, err)
			continue
		}
		good = append(good, id)
	}
	return good
}

// checkItem readies an item's good IDs for the buffer, unless its event or its time is refused.
func (p *partialBatch) checkItem(item int, ids []string, now time.Time) {
	marks := p.items[item]
	marks.IDs = ids
	if err := ident.CheckEvent(marks.event()); err != nil {
		p.refuseItem(item, err)
		return
	}
	checked, err := p.agg.forBuffer(marks, now)
	if err != nil {
		p.refuseItem(item, err)
		return
	}
	p.checked[item] = checked
}

func (p *partialBatch) refuseItem(item int, reason error) {
	p.refusals.Add(p.starts[item], len(p.items[item].IDs), reason)
}

// take gives the checked marks to the buffer, and counts all that were refused.
func (p *partialBatch) take() error {
	err := p.agg.buffer.MarkPartly(p.checked, func(item int, reason error) {
		p.agg.noteRefusal(reason, p.checked[item])
		p.refuseItem(item, reason)
	})
	p.agg.noteRefusal(err, p.checked...)
	for kind, marks := range p.refusals.byKind {
		p.agg.CountRefused(kind, marks)
	}
	return p.agg.counters.refuse(err, p.unrefused())
}

// refuseGivenUp finds the batch's IDs among the marks that a flush gave up.
func (p *partialBatch) refuseGivenUp(givenUp []write.Refusal) {
	byWhen := map[eventWhen][]write.Refusal{}
	for _, refusal := range givenUp {
		key := eventWhen{refusal.Event, refusal.When()}
		byWhen[key] = append(byWhen[key], refusal)
	}
	for i, marks := range p.checked {
		for _, refusal := range byWhen[eventWhen{marks.Event, marks.When()}] {
			for index, id := range p.items[i].IDs {
				if refusal.Users.Has(id) {
					p.refusals.Add(p.starts[i]+index, 1, refusal.Err)
				}
			}
		}
	}
}
