package read

import (
	"context"
	"errors"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/journal"
)

// followed is what a view knows of a lane whose journal it has caught up with.
type followed struct {
	// line is the cache's, or 0 until the view has caught up. On any other
	// line the cache may lack what was in Redis when the query began.
	line uint64
	// goal is the journal's head when the view first looked, and behind how far the cache then was from it.
	goal, behind int64
	erasing      bitpage.Pages // only of small IDs; the dictionary has the others
	// astray is what the view last asked from, if the journal did not go on from there.
	astray *bookmark
	// heads is where the journal stood at each of the view's reads.
	heads []journal.Position
	// masked counts the times that users were kept from the query.
	masked int
}

// take hands a lane's news to the cache.
func (v *View) take(ctx context.Context, n *news) {
	lane := n.asked.lane
	v.checkLane(ctx, lane, n.epoch)
	v.lostAt = max(v.lostAt, v.reader.CheckHead(ctx, &v.found, &v.heads, lane, n.epoch, n.head.Offset))
	if n.lacksRecords() {
		v.noteLoss(ctx)
	}
	f := &v.lanes[lane]
	if f.astray = nil; n.astray {
		f.line, f.astray = 0, &n.asked
		return
	}
	at, line := v.reader.cache.follow(lane, n, v.found.Policy.Calendar)
	if f.behind == 0 || n.asked.afresh {
		f.goal = n.head.Offset
	}
	if f.line, f.behind = line, max(0, f.goal-at.Offset); f.behind > 0 {
		f.line = 0
	}
	f.erasing = nil
	if !lane.HoldsNames() {
		f.erasing = n.erasing
	}
}

// catchUp returns once the cache has everything that the lanes had logged when
// the query began.
func (v *View) catchUp(ctx context.Context, lanes bitpage.LaneSet) error {
	const mostRestarts = 8
	var restarts [bitpage.Lanes]int
	for {
		var behind []bookmark
		var calls []redisrun.Call
		room := v.reader.Redis.TripBytes()
		for lane := range lanes.All() {
			f := &v.lanes[lane]
			if at := v.reader.cache.bookmark(lane); (at.line == 0 || at.line != f.line) && room > 0 {
				if f.astray != nil && f.astray.line == at.line {
					at = *f.astray
				}
				bytes := int(min(max(f.behind, firstNewsBytes), redisrun.ScriptBytes))
				behind, calls, room = append(behind, at), append(calls, v.reader.followCall(&v.dictionary, bytes, at)), room-bytes
			}
		}
		if len(behind) == 0 {
			return nil
		}
		for i, result := range v.reader.Redis.Run(ctx, calls...) {
			n, err := v.reader.nextNews(behind[i], &result)
			if err != nil {
				return err
			}
			if v.take(ctx, n); n.asked.afresh || len(n.records) == 0 {
				restarts[n.asked.lane]++
			}
			if restarts[n.asked.lane] > mostRestarts {
				return redisrun.Fail(redisrun.Stale, errors.New("the journal keeps starting over"))
			}
		}
	}
}

// onLine is false if the cache has started afresh in a lane since the view caught up with it.
func (v *View) onLine(lane bitpage.Lane) bool {
	return v.reader.cache.bookmark(lane).line == v.lanes[lane].line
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
