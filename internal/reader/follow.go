package reader

import (
	"context"
	"errors"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/journal"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var followScript = redisrun.NewScript(store.Lua(luaFiles, "proofs", "journal", "follow"))

// firstNewsBytes is room for several seconds of a busy lane, and leaves room for all lanes in any round trip.
const firstNewsBytes = 8 << 10

// followed is what a view knows of a lane whose journal it has caught up with.
type followed struct {
	// line is the cache's, or 0 until the view has caught up. On any other
	// line the cache may lack what was in Redis when the query began.
	line uint64
	// goal is the journal's head when the view first looked, and behind how far the cache then was from it.
	goal, behind int64
	erasing      bitpage.Pages // only of small IDs; the dictionary has the others
	// heads is where the journal stood at each of the view's reads.
	heads []journal.Position
	// masked counts the times that users were kept from the query.
	masked int
}

func (r *Reader) followCall(lane bitpage.Lane, proofs store.Proofs, bytes int) redisrun.Call {
	at, folded, line := r.cache.place(lane)
	keys := []string{r.Keys.State(lane), r.Keys.Names(lane), r.Keys.Journal(lane), r.Keys.Erasing(lane)}
	c := followScript.Call(keys, proofs.String(), at.Offset, at.Tag, bytes, folded, line)
	c.ReplyBytes = bytes
	return c
}

func (r *Reader) scanNews(lane bitpage.Lane, result redisrun.Result) (*news, error) {
	n := &news{}
	var records, erasing []string
	if err := result.Scan(&n.epoch, &n.written, &n.head.Offset, &n.head.Tag, &n.folded, &n.restarted, &records, &erasing, &n.undoneLine); err != nil {
		return nil, err
	}
	for _, text := range records {
		record, err := journal.Parse(lane, text)
		if err != nil {
			return nil, r.BadKey(r.Keys.Journal(lane), err)
		}
		n.records = append(n.records, record)
	}
	n.erasing = store.ParseErasing(lane, erasing)
	return n, nil
}

// take hands a lane's news to the cache.
func (v *View) take(ctx context.Context, lane bitpage.Lane, n *news) {
	v.checkLane(ctx, lane, n.epoch)
	if n.lacksRecords() {
		v.noteLoss(ctx)
	}
	f := &v.lanes[lane]
	at, line := v.reader.cache.follow(lane, n, v.found.Calendar)
	if f.behind == 0 || n.restarted {
		f.goal = n.head.Offset
	}
	if f.line, f.behind = line, max(0, f.goal-at.Offset); f.behind > 0 {
		f.line = 0
	}
	f.erasing = nil
	if !lane.HoldsNames() && len(n.erasing) > 0 {
		f.erasing = bitpage.Pages{}
		for _, bit := range n.erasing {
			f.erasing.Add(bit)
		}
	}
}

// catchUp returns once the cache has everything that the lanes had logged when
// the query began. In format 1 there is no journal, and every page is checked instead.
func (v *View) catchUp(ctx context.Context, lanes bitpage.LaneSet) error {
	const mostRestarts = 4
	var restarts [bitpage.Lanes]int
	for v.found.Format == store.Format2 {
		var behind []bitpage.Lane
		var calls []redisrun.Call
		room := v.reader.TripBytes()
		for lane := range lanes.All() {
			f := &v.lanes[lane]
			if _, _, line := v.reader.cache.place(lane); (line == 0 || line != f.line) && room > 0 {
				bytes := int(min(max(f.behind, firstNewsBytes), redisrun.ScriptBytes))
				behind, calls, room = append(behind, lane), append(calls, v.reader.followCall(lane, v.dictionary.Proofs(lane), bytes)), room-bytes
			}
		}
		if len(behind) == 0 {
			break
		}
		for i, result := range v.reader.Run(ctx, calls...) {
			n, err := v.reader.scanNews(behind[i], result)
			if err != nil {
				return err
			}
			if v.take(ctx, behind[i], n); n.restarted || len(n.records) == 0 {
				restarts[behind[i]]++
			}
			if restarts[behind[i]] > mostRestarts {
				return redisrun.Fail(redisrun.Stale, errors.New("the journal keeps starting over"))
			}
		}
	}
	return nil
}

// onLine is false if the cache has started afresh in a lane since the view caught up with it.
func (v *View) onLine(lane bitpage.Lane) bool {
	_, _, line := v.reader.cache.place(lane)
	return line == v.lanes[lane].line
}

// KeepUp follows the journals that memos of long histories depend on, which
// would be lost if their records were trimmed between two queries.
func (r *Reader) KeepUp(ctx context.Context) error {
	lanes := r.cache.lanesOfLongMemos()
	if lanes == 0 {
		return nil
	}
	v, err := r.View(ctx, 0)
	if err != nil {
		return err
	}
	return v.catchUp(ctx, lanes)
}
