package store

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
)

var writeScript = loadScript("write")

const (
	// From this many users on, ORing a page's bytes in costs Redis so much less
	// than BITFIELD that it is worth the traffic. SETBIT costs more, on miniredis far more.
	denseUsers                = 256
	denseUsersWithoutBitfield = 16

	// A script takes no more operations once it has this many pages or bytes.
	writesPerScript = 256
	bytesPerScript  = 1 << 20
)

// writing is one call of the write script as it is being put together.
type writing struct {
	call
	targets []*target
	bytes   int
	dense   []byte // for its one dense operation, if it has one
}

// writePages sends the targets in one pipeline, a script or a few for each lane.
func (w *Writer) writePages(ctx context.Context, targets []*target) {
	var scripts []*writing
	var lanes []Lane
	var open [Lanes]*writing
	for len(targets) > 0 {
		lane := targets[0].at.lane
		script := open[lane]
		if script == nil || len(script.targets) >= writesPerScript || script.bytes >= bytesPerScript ||
			(script.dense != nil && w.suitsDense(targets[0])) {
			script = w.newWriting(lane)
			open[lane], scripts, lanes = script, append(scripts, script), append(lanes, lane)
		}
		taken := 1
		if first := targets[0]; first.base != nil {
			w.addPacked(script, first)
		} else {
			// A minute, its hour and its day mostly get the same users: send those once.
			for taken < len(targets) && targets[taken].base == nil && targets[taken].at.lane == lane && slices.Equal(targets[taken].parts, first.parts) {
				taken++
			}
			w.addPlain(script, targets[:taken])
		}
		targets = targets[taken:]
	}
	calls := make([]call, len(scripts))
	for i, script := range scripts {
		if calls[i] = script.call; script.dense != nil {
			calls[i].args = append(calls[i].args, upload{script.keys[scratchKey], script.dense})
		}
	}
	for i, result := range w.runAdmitted(ctx, calls, lanes) {
		w.settle(scripts[i], result)
	}
}

// Places among the write script's keys.
const scratchKey, firstPageKey = 4, 5

func (w *Writer) newWriting(lane Lane) *writing {
	keys := w.store.keys
	c := w.admittedCall(writeScript, lane)
	c.keys = append(c.keys, keys.plainIndex(lane), keys.scratch(lane, w.process+"."+strconv.Itoa(w.scripts)))
	indexTTL := w.found.Keep[calendar.Day] + 48*time.Hour // outlives every page that it lists
	c.args = append(c.args, int64(indexTTL.Seconds()), len(keys.plain(location{lane: lane})))
	return &writing{call: c}
}

func (w *Writer) addPacked(script *writing, t *target) {
	value := t.base.packed.adding(t.users)
	script.keys = append(script.keys, w.store.keys.packed(t.at))
	script.args = append(script.args, "packed", t.base.packed.header, value, t.ttlSeconds)
	script.targets, script.bytes = append(script.targets, t), script.bytes+len(value)
}

func (w *Writer) suitsDense(t *target) bool {
	count := t.users.GetCardinality()
	return t.base == nil && (count >= denseUsers || (w.lacksBitfield && count >= denseUsersWithoutBitfield))
}

func (w *Writer) addPlain(script *writing, targets []*target) {
	users := targets[0].users
	count, size := int(users.GetCardinality()), int(users.Maximum()/8+1)
	if w.suitsDense(targets[0]) {
		script.args, script.dense = append(script.args, "dense", len(targets)), encodePlain(users, size)
		script.bytes += size
	} else {
		// A string that grows in steps takes up to twice its size, so one that
		// is bound to be large is sized once.
		presize := 0
		if size > pageBytes/2 {
			presize = pageBytes
		}
		script.args = appendOffsets(append(script.args, "bits", len(targets), presize, count), users.ToArray())
		script.bytes += count * pageBytes / denseUsers // the same work for Redis
	}
	for _, t := range targets {
		script.keys = append(script.keys, w.store.keys.plain(t.at))
		script.args = append(script.args, t.ttlSeconds, t.Bucket.ClosesAt().Unix())
	}
	script.targets = append(script.targets, targets...)
}

func appendOffsets(args []any, offsets []uint32) []any {
	args = slices.Grow(args, len(offsets))
	for i := range offsets {
		args = append(args, &offsets[i]) // a pointer needs no allocation
	}
	return args
}

func (w *Writer) settle(script *writing, result result) {
	if result.err != nil {
		for _, t := range script.targets {
			t.err = result.err
		}
		return
	}
	w.lacksBitfield = w.lacksBitfield || result.int(1) == 1
	for problems := result.list(2); len(problems) > 0; problems = problems[2:] {
		index, text := problems.int(0), problems.text(1)
		if script.targets[index].err = errConflict; text != "CONFLICT" {
			script.targets[index].err = badKey(script.keys[firstPageKey+index], errors.New(text))
		}
	}
}
