package write

import (
	"context"
	_ "embed"
	"errors"
	"slices"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	//go:embed lua/write.lua
	writeLua string

	writeScript = newScript(store.JournalLua, writeLua)
)

// From this many users on, ORing a page's bytes in costs Redis so much less
// than BITFIELD that it is worth the traffic. SETBIT costs more, on miniredis far more.
const (
	denseUsers                = 256
	denseUsersWithoutBitfield = 16
)

// operation is one step of the write script. lua/write.lua lists the kinds.
type operation struct {
	kind    string
	targets []*bucketWrite
	keys    []string // one for each target, unless it is unfolded
	changes []byte   // for the journal
	args    []any
	upload  *redisrun.Upload
	load    redisrun.Load
}

// writePages sends the targets, a script or a few for each lane.
func (w *Writer) writePages(ctx context.Context, targets []*bucketWrite) {
	var byLane [bitpage.Lanes][]operation
	for len(targets) > 0 {
		op := w.nextOperation(targets)
		op.load.Args, op.load.Bytes = 2+len(op.keys)+len(op.args), op.load.Bytes+len(op.changes)
		lane := targets[0].at.Lane
		byLane[lane], targets = append(byLane[lane], op), targets[len(op.targets):]
	}
	var calls []redisrun.Call
	var lanes []bitpage.Lane
	var written [][]*bucketWrite
	var pageKeys [][]string
	for lane := range bitpage.Lanes {
		for operations := range redisrun.Split(byLane[lane], func(op operation) redisrun.Load { return op.load }) {
			c, targets, keys := w.writeCall(lane, operations)
			pageKeys = append(pageKeys, keys)
			calls, lanes, written = append(calls, c), append(lanes, lane), append(written, targets)
		}
	}
	for i, result := range w.run(ctx, calls, lanes) {
		w.readWriteReply(written[i], pageKeys[i], result)
	}
}

func (w *Writer) writeCall(lane bitpage.Lane, operations []operation) (c redisrun.Call, targets []*bucketWrite, pageKeys []string) {
	keys := w.store.Keys
	c = w.newCall(writeScript, lane)
	scratch := keys.Scratch(lane, w.process+"."+strconv.Itoa(w.scripts))
	c.Keys = append(c.Keys, keys.PlainIndex(lane), scratch, keys.Journal(lane))
	firstPage := len(c.Keys)
	hasUnfolded := operations[0].kind == "unfolded"
	c.Args = append(c.Args, w.found.Policy.JournalTTL(), len(keys.Plain(store.Location{Lane: lane})), hasUnfolded)
	if hasUnfolded {
		w.store.Appended.Or(1 << lane)
	}
	for _, op := range operations {
		c.Keys, c.Args = append(c.Keys, op.keys...), append(append(c.Args, op.kind, op.changes), op.args...)
		targets = append(targets, op.targets...)
		if op.upload != nil {
			c.Upload, op.upload.Key = op.upload, scratch
		}
	}
	return c, targets, c.Keys[firstPage:]
}

// nextOperation writes the first target, and those after it that get the same
// users, as a minute, its hour and its day mostly do.
func (w *Writer) nextOperation(targets []*bucketWrite) operation {
	first, taken := targets[0], 1
	if first.unfolded != nil {
		var numbers []uint16
		for _, p := range first.pageWrites {
			if !slices.Contains(numbers, p.page.Number) {
				numbers = append(numbers, p.page.Number)
			}
		}
		return operation{kind: "unfolded", targets: targets[:1], changes: first.unfolded, args: redisrun.AppendPointers([]any{len(numbers)}, numbers)}
	}
	if first.base != nil {
		value := first.base.Adding(first.users)
		return operation{
			kind: "packed", targets: targets[:1], keys: []string{w.store.Keys.Packed(first.at)}, changes: changeOf(targets[:1]),
			args: []any{first.base.Header(), value, first.ttlSeconds},
			load: redisrun.Load{Bytes: len(first.at.Name) + len(value), Commands: 4},
		}
	}
	for taken < len(targets) && targets[taken].base == nil && targets[taken].at.Lane == first.at.Lane && slices.Equal(targets[taken].pageWrites, first.pageWrites) {
		taken++
	}
	op := w.plainOperation(first.users, taken)
	op.changes = changeOf(targets[:taken])
	for _, t := range targets[:taken] {
		op.targets, op.keys = append(op.targets, t), append(op.keys, w.store.Keys.Plain(t.at))
		op.args = append(op.args, t.ttlSeconds, t.Bucket.ClosesAt().Unix())
	}
	return op
}

func (w *Writer) plainOperation(users *roaring.Bitmap, pages int) operation {
	const pageCommands = 20 // a new page is sized and indexed too
	count, size := int(users.GetCardinality()), int(users.Maximum()/8+1)
	if count >= denseUsers || (w.lacksBitfield && count >= denseUsersWithoutBitfield) {
		return operation{
			kind: "dense", args: []any{pages},
			upload: &redisrun.Upload{Bytes: size, Encode: func() []byte { return bitpage.EncodePlain(users, size) }},
			load:   redisrun.Load{Bytes: redisrun.ScriptBytes/2 + 1}, // a script has one scratch key, so two must never fit
		}
	}
	// A string that grows in steps takes up to twice its size, so one that is
	// bound to be large is sized once.
	presize := 0
	if size > bitpage.PlainBytes/2 {
		presize = bitpage.PlainBytes
	}
	return operation{
		kind: "bits", args: redisrun.AppendPointers([]any{pages, presize, count}, users.ToArray()),
		load: redisrun.Load{Commands: pages * (pageCommands + count)},
	}
}

func (w *Writer) readWriteReply(targets []*bucketWrite, keys []string, result redisrun.Result) {
	var lacksBitfield bool
	var troubled []int64
	var problems []string
	var head int64
	err := result.Scan(&lacksBitfield, &troubled, &problems, &head)
	if err == nil {
		lane := targets[0].at.Lane
		w.store.NoteOwnHead(lane, w.lanes[lane].epoch, head)
	}
	for _, t := range targets {
		t.err = err
	}
	w.lacksBitfield = w.lacksBitfield || lacksBitfield
	targets = targets[len(targets)-len(keys):] // the unfolded ones come first
	for n, i := range troubled {
		if targets[i].err = redisrun.ErrConflict; problems[n] != "CONFLICT" {
			targets[i].err = w.store.Redis.BadKey(keys[i], errors.New(problems[n]))
			w.noteDamage(targets[i], redisrun.CauseOf(targets[i].err) == redisrun.BadKey)
		}
	}
}

func (w *Writer) noteDamage(t *bucketWrite, damaged bool) {
	if damaged {
		w.unrecordedLoss = max(w.unrecordedLoss, w.store.LossOf(t.Bucket))
	}
}
