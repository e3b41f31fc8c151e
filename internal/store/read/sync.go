package read

import (
	"cmp"
	"context"
	"errors"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/journal"
)

// queryLane is what a query knows of one lane.
type queryLane struct {
	// generation is the follower's generation that the query has caught up with, or 0. If the follower has restarted
	// since, the cache may lack what was in Redis when the query began, so the query must catch up again.
	generation uint64
	// goal is the journal's head when the query first looked, and behind is how many bytes the follower is short of it.
	goal   int64
	behind int64
	// resync is the cursor to read from next, if the journal did not go on from the follower's.
	resync *journalCursor
	// erasing is the small IDs that are being erased. The dictionary has the names.
	erasing bitpage.Pages
	// atRegistry is the lane's state at the instant at which the registry was read, or nil if that is not known.
	atRegistry *journalRead
	// heads is where the journal stood at each of the query's fetches.
	heads []journal.Position
	// masked counts the times that users were kept from the query.
	masked int
}

// isSynced reports whether the query has caught up with a lane, and its follower has not restarted since.
func (q *Query) isSynced(lane bitpage.Lane) bool {
	generation := q.lanes[lane].generation
	return generation != 0 && generation == q.reader.followers[lane].generation.Load()
}

// catchUp returns once the cache has everything that the lanes had logged when the query began.
func (q *Query) catchUp(ctx context.Context, lanes bitpage.LaneSet) error {
	const mostRestarts = 8
	var restarts [bitpage.Lanes]int
	for {
		cursors, calls := q.planCatchUp(lanes)
		if len(calls) == 0 {
			return nil
		}
		if q.isReused {
			return errOutdated
		}
		for i, result := range q.store.Redis.Run(ctx, calls...) {
			read, err := q.reader.journals.takeRead(cursors[i], &result)
			if err != nil {
				return err
			}
			q.follow(ctx, read)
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
func (q *Query) planCatchUp(lanes bitpage.LaneSet) (cursors []journalCursor, calls []redisrun.Call) {
	room := q.store.Redis.TripBytes()
	for lane := range lanes.All() {
		if room <= 0 || q.isSynced(lane) {
			continue
		}
		known := &q.lanes[lane]
		cursor := q.reader.followers[lane].cursor()
		if known.resync != nil && known.resync.generation == cursor.generation {
			cursor = *known.resync
		}
		bytes := int(min(max(known.behind, firstReadBytes), redisrun.ScriptBytes))
		cursors = append(cursors, cursor)
		calls = append(calls, q.reader.journals.call(&q.dictionary, bytes, cursor))
		room -= bytes
	}
	return cursors, calls
}

// takeFirstReads follows the reads that can be trusted, and leaves the other lanes to catchUp.
func (q *Query) takeFirstReads(ctx context.Context, first *firstCalls) {
	q.reader.journals.eachFirstRead(first, func(read *journalRead) {
		// An epoch can differ because a shard answered before the meta's did, or a proxy sent the script to another shard.
		if read.epoch != "" && read.epoch == q.found.Meta.LaneEpochs[read.cursor.lane] {
			q.follow(ctx, read)
			if first.extra.WasJoined {
				q.lanes[read.cursor.lane].atRegistry = read
			}
		}
	})
}

// follow checks a read of a journal for losses, and hands it to the lane's follower.
func (q *Query) follow(ctx context.Context, read *journalRead) {
	lane := read.cursor.lane
	q.checkForLoss(ctx, read)
	known := &q.lanes[lane]
	known.generation = 0
	if !lane.HoldsNames() {
		known.erasing = read.erasing
	} else if !q.dictionary.Has(lane) { // later reads check that its ordinals still mean the same
		q.dictionary.Set(lane, read.names, read.namesStamp, read.erasing)
	}
	if read.needsResync {
		known.resync = &read.cursor
		return
	}
	known.resync = nil

	offset, generation := q.reader.followers[lane].follow(read, q.found.Policy.Calendar)
	if known.behind == 0 || read.cursor.fromFoldMark {
		known.goal = read.head.Offset
	}
	known.behind = max(0, known.goal-offset)
	if known.behind == 0 {
		known.generation = generation
	}
}

// hasPassedRegistry reports whether a lane's follower may have seen writes that came after the query read the registry.
func (q *Query) hasPassedRegistry(lane bitpage.Lane) bool {
	read := q.lanes[lane].atRegistry
	return read == nil || !q.reader.followers[lane].isAt(read.head, read.writeVersion)
}

// isAt reports whether the follower has seen a lane as it was at some instant, and nothing since.
func (f *follower) isAt(head journal.Position, writeVersion string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.at == head && cmp.Or(f.unloggedWrite, head.Tag) == writeVersion
}

func (q *Query) checkForLoss(ctx context.Context, read *journalRead) {
	lane := read.cursor.lane
	q.checkEpoch(ctx, lane, read.epoch)
	lostAt := q.store.CheckHead(ctx, &q.found, &q.headsBefore, lane, read.epoch, read.head.Offset)
	q.lostAt = max(q.lostAt, lostAt)
	if read.lacksRecords() {
		q.lostAt = q.store.Now().Unix()
		_ = q.store.NoteLoss(ctx, q.found.Meta.Epoch, q.lostAt) // or else the next query does
	}
}
