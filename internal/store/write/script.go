package write

import (
	"context"
	_ "embed"
	"errors"
	"slices"
	"strconv"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	//go:embed lua/write.lua
	writeLua string

	writeScript = newScript(store.JournalLua, store.RewriteLua, writeLua)
)

// scriptOperation is one step of the write script. lua/write.lua has a function for each kind.
type scriptOperation struct {
	kind    string
	writes  []*bucketWrite
	keys    []string // one for each write, unless it is unfolded
	changes []byte   // for the journal
	args    []any
	upload  *redisrun.Upload
	load    redisrun.Load
}

// scriptWrites is what one run of the write script carries.
type scriptWrites struct {
	// writes has the unfolded ones first, and then one for each of pageKeys.
	writes   []*bucketWrite
	pageKeys []string
}

// writePages sends the writes, in a script or a few for each lane. The unfolded ones must come first.
func (w *Writer) writePages(ctx context.Context, writes []*bucketWrite) {
	var byLane [bitpage.Lanes][]scriptOperation
	for len(writes) > 0 {
		op := w.nextOperation(writes)
		op.load.Args = 2 + len(op.keys) + len(op.args)
		op.load.Bytes += len(op.changes)
		lane := writes[0].at.Lane
		byLane[lane] = append(byLane[lane], op)
		writes = writes[len(op.writes):]
	}

	var calls []redisrun.Call
	var lanes []bitpage.Lane
	var carried []scriptWrites
	for lane := range bitpage.Lanes {
		for operations := range redisrun.Split(byLane[lane], func(op scriptOperation) redisrun.Load { return op.load }) {
			call, sent := w.writeCall(lane, operations)
			calls = append(calls, call)
			lanes = append(lanes, lane)
			carried = append(carried, sent)
		}
	}
	for i, result := range w.run(ctx, calls, lanes) {
		w.readWriteReply(lanes[i], carried[i], result)
	}
}

func (w *Writer) writeCall(lane bitpage.Lane, operations []scriptOperation) (redisrun.Call, scriptWrites) {
	keys := w.store.Keys
	hasUnfolded := operations[0].kind == "unfolded"
	if hasUnfolded {
		w.store.NoteUnfolded(lane.Set())
	}
	c := w.newCall(writeScript, lane)
	uploadKey := keys.Scratch(lane, w.process+"."+strconv.Itoa(w.scripts))
	plainPrefix := keys.Plain(store.Location{Lane: lane})
	c.Keys = append(c.Keys, keys.PlainIndex(lane), uploadKey, keys.Scratch(lane, "bits"), keys.Journal(lane))
	c.Args = append(c.Args, w.found.Policy.JournalTTL(), len(plainPrefix), hasUnfolded)

	firstPage := len(c.Keys)
	var writes []*bucketWrite
	for _, op := range operations {
		c.Keys = append(c.Keys, op.keys...)
		c.Args = append(c.Args, op.kind, op.changes)
		c.Args = append(c.Args, op.args...)
		if op.upload != nil {
			c.Upload = op.upload
			c.Upload.Key = uploadKey
		}
		writes = append(writes, op.writes...)
	}
	return c, scriptWrites{writes: writes, pageKeys: c.Keys[firstPage:]}
}

// nextOperation takes the first write. If that is plain, it also takes those
// after it that have the same users, as a minute, its hour and its day mostly do.
func (w *Writer) nextOperation(writes []*bucketWrite) scriptOperation {
	first := writes[0]
	if first.unfolded != nil {
		return unfoldedOperation(writes[:1])
	}
	if first.base != nil {
		return w.packedOperation(writes[:1])
	}
	taken := 1
	for _, next := range writes[1:] {
		if next.base != nil || next.at.Lane != first.at.Lane || !slices.Equal(next.pageWrites, first.pageWrites) {
			break
		}
		taken++
	}
	op := w.plainOperation(first.users, taken)
	op.writes = writes[:taken]
	op.changes = changeOf(op.writes)
	for _, b := range op.writes {
		op.keys = append(op.keys, w.store.Keys.Plain(b.at))
		op.args = append(op.args, b.ttlSeconds, b.closesAt.Unix())
	}
	return op
}

func unfoldedOperation(one []*bucketWrite) scriptOperation {
	var pageNumbers []uint16
	for _, p := range one[0].pageWrites {
		if !slices.Contains(pageNumbers, p.page.Number) {
			pageNumbers = append(pageNumbers, p.page.Number)
		}
	}
	return scriptOperation{
		kind:    "unfolded",
		writes:  one,
		changes: one[0].unfolded,
		args:    redisrun.AppendPointers([]any{len(pageNumbers)}, pageNumbers),
	}
}

func (w *Writer) packedOperation(one []*bucketWrite) scriptOperation {
	b := one[0]
	value := b.base.Adding(b.users)
	return scriptOperation{
		kind:    "packed",
		writes:  one,
		keys:    []string{w.store.Keys.Packed(b.at)},
		changes: changeOf(one),
		args:    []any{b.base.Header(), value, b.ttlSeconds},
		load:    redisrun.Load{Bytes: len(b.at.Name) + len(value), Commands: 4},
	}
}

// readWriteReply leaves in each of a script's writes why it failed, if it did.
func (w *Writer) readWriteReply(lane bitpage.Lane, sent scriptWrites, result redisrun.Result) {
	var lacksBitfield bool
	var troubledPages []int64
	var problems []string
	var head, folded int64
	err := result.Scan(&lacksBitfield, &troubledPages, &problems, &head, &folded)
	if err == nil {
		w.store.NoteOwnHead(lane, w.lanes[lane].epoch, head)
	}
	if folded < head { // the records of busy pages pile up behind one that waits
		w.store.NoteUnfolded(lane.Set())
	}
	for _, b := range sent.writes {
		b.err = err
	}
	w.lacksBitfield = w.lacksBitfield || lacksBitfield

	withPages := sent.writes[len(sent.writes)-len(sent.pageKeys):]
	for i, page := range troubledPages {
		b := withPages[page]
		if problems[i] == "CONFLICT" {
			b.err = redisrun.ErrConflict
			continue
		}
		b.err = w.store.Redis.BadKey(sent.pageKeys[page], errors.New(problems[i]))
		if redisrun.CauseOf(b.err) == redisrun.BadKey { // or else the user lacks a permission
			w.noteDamage(b)
		}
	}
}

// noteDamage remembers that the users in a bucket's key are lost.
func (w *Writer) noteDamage(b *bucketWrite) {
	w.unrecordedLoss = max(w.unrecordedLoss, w.store.LossOf(b.ref.Bucket))
}
