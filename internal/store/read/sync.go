package read

import (
	"context"
	"errors"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/journal"
)

// laneView is what a view knows of one lane.
type laneView struct {
	// generation is the follower's generation that the view has caught up with, or 0. If the follower has restarted
	// since, the cache may lack what was in Redis when the query began, so the view must catch up again.
	generation uint64
	// goal is the journal's head when the view first looked, and behind is how many bytes the follower is short of it.
	goal   int64
	behind int64
	// resync is the cursor to read from next, if the journal did not go on from the follower's.
	resync *journalCursor
	// erasing is the small IDs that are being erased. The dictionary has the names.
	erasing bitpage.Pages
	// heads is where the journal stood at each of the view's fetches.
	heads []journal.Position
	// masked counts the times that users were kept from the query.
	masked int
}

// isSynced reports whether the view has caught up with a lane, and its follower has not restarted since.
func (v *View) isSynced(lane bitpage.Lane) bool {
	generation := v.lanes[lane].generation
	return generation != 0 && generation == v.reader.followers[lane].generation.Load()
}

// catchUp returns once the cache has everything that the lanes had logged when the query began.
func (v *View) catchUp(ctx context.Context, lanes bitpage.LaneSet) error {
	const mostRestarts = 8
	var restarts [bitpage.Lanes]int
	for {
		cursors, calls := v.planCatchUp(lanes)
		if len(calls) == 0 {
			return nil
		}
		for i, result := range v.store.Redis.Run(ctx, calls...) {
			read, err := v.reader.journals.takeRead(cursors[i], &result)
			if err != nil {
				return err
			}
			v.follow(ctx, read)
			if read.cursor.fromFoldMark || len(read.records) == 0 {
				restarts[read.cursor.lane]++
			}
			if restarts[read.cursor.lane] > mostRestarts {
				return redisrun.Fail(redisrun.Stale, errors.New("the journal keeps starting over"))
			}
		}
	}
}

// planCatchUp returns a cursor and a call for each lane that is not synced, as far as they fit one round trip.
func (v *View) planCatchUp(lanes bitpage.LaneSet) (cursors []journalCursor, calls []redisrun.Call) {
	room := v.store.Redis.TripBytes()
	for lane := range lanes.All() {
		if room <= 0 || v.isSynced(lane) {
			continue
		}
		known := &v.lanes[lane]
		cursor := v.reader.followers[lane].cursor()
		if known.resync != nil && known.resync.generation == cursor.generation {
			cursor = *known.resync
		}
		bytes := int(min(max(known.behind, firstReadBytes), redisrun.ScriptBytes))
		cursors = append(cursors, cursor)
		calls = append(calls, v.reader.journals.call(&v.dictionary, bytes, cursor))
		room -= bytes
	}
	return cursors, calls
}

// takeFirstReads follows the reads that can be trusted, and leaves the other lanes to catchUp.
func (v *View) takeFirstReads(ctx context.Context, first *firstCalls) {
	v.reader.journals.eachFirstRead(first, func(read *journalRead) {
		// An epoch can differ because a shard answered before the meta's did, or a proxy sent the script to another shard.
		if read.epoch != "" && read.epoch == v.found.Meta.LaneEpochs[read.cursor.lane] {
			v.follow(ctx, read)
		}
	})
}

// follow checks a read of a journal for losses, and hands it to the lane's follower.
func (v *View) follow(ctx context.Context, read *journalRead) {
	lane := read.cursor.lane
	v.checkForLoss(ctx, read)
	known := &v.lanes[lane]
	known.generation = 0
	if read.needsResync {
		known.resync = &read.cursor
		return
	}
	known.resync = nil

	offset, generation := v.reader.followers[lane].follow(read, v.found.Policy.Calendar)
	if known.behind == 0 || read.cursor.fromFoldMark {
		known.goal = read.head.Offset
	}
	known.behind = max(0, known.goal-offset)
	if known.behind == 0 {
		known.generation = generation
	}
	if !lane.HoldsNames() {
		known.erasing = read.erasing
	}
}

func (v *View) checkForLoss(ctx context.Context, read *journalRead) {
	lane := read.cursor.lane
	v.checkEpoch(ctx, lane, read.epoch)
	lostAt := v.store.CheckHead(ctx, &v.found, &v.headsBefore, lane, read.epoch, read.head.Offset)
	v.lostAt = max(v.lostAt, lostAt)
	if read.lacksRecords() {
		v.lostAt = v.store.Now().Unix()
		_ = v.store.NoteLoss(ctx, v.found.Meta.Epoch, v.lostAt) // or else the next query does
	}
}
