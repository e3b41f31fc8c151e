package admin

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// An erase must leave room for others: in Redis's memory, and in time for the flushes of other processes.

var (
	//go:embed lua/erases_wait.lua
	erasesWaitLua string

	erasesWaitScript = store.NewScript(erasesWaitLua)
)

// fewErases are never refused, since a user has a right to be erased from a full Redis too.
const fewErases = 100

// logBytes is about how much of Redis's memory some entries of an erase log take.
func logBytes(entries int, event string) int64 {
	const entryBytes = 140 // apart from the event's name
	return int64(entries) * int64(entryBytes+len(event))
}

// checkRoom refuses to erase more users than the erase log has room for. The scripts of an erase
// go on when Redis is full, so they would take it past its limit for as long as days are kept.
func (a *Admin) checkRoom(ctx context.Context, event string, ids []string) error {
	if len(ids) <= fewErases {
		return nil
	}
	room, isLimited, err := a.roomForErases(ctx)
	if err != nil {
		return err
	}
	if !isLimited || logBytes(len(ids), event) <= room {
		return nil
	}
	// Users who are in the log already add nothing, and a name that goes makes about as much room as its entry takes.
	known, neverMarked, err := a.findListed(ctx, event, ids)
	if err != nil {
		return err
	}
	added := len(ids) - len(known) - len(neverMarked)
	if added <= fewErases || logBytes(added, event) <= room {
		return nil
	}
	return fault.New(fault.ErrLimitExceeded,
		"erasing %d users %s, so nobody was erased: raise maxmemory, or erase only the users who may have marks",
		len(ids), describeLack(logBytes(added, event), room))
}

// CheckRoomForLog refuses a restore whose erase log has more entries than Redis has room for.
// It takes the entries that the namespace has already to be among them.
func (a *Admin) CheckRoomForLog(ctx context.Context, entries int) error {
	if entries <= fewErases {
		return nil
	}
	room, isLimited, err := a.roomForErases(ctx)
	if err != nil || !isLimited {
		return err
	}
	usage, err := a.store.Usage(ctx)
	if err != nil {
		return err
	}
	added := entries - max(usage.Erases, 0)
	if added <= fewErases || logBytes(added, "") <= room {
		return nil
	}
	return fault.New(fault.ErrLimitExceeded,
		"the backup's record of %d erases %s, so nothing was restored: raise maxmemory",
		entries, describeLack(logBytes(added, ""), room))
}

func describeLack(needed, room int64) string {
	return fmt.Sprintf("would add about %s to Redis's memory for as long as days are kept, but it has room for %s",
		humanize.IBytes(uint64(needed)), humanize.IBytes(uint64(max(room, 0))))
}

// roomForErases returns how many bytes the erase logs may grow by. That leaves a tenth of a server's
// memory to other writes. Where Redis makes room by evicting, the logs may always take a quarter.
func (a *Admin) roomForErases(ctx context.Context) (bytes int64, isLimited bool, err error) {
	servers, err := a.store.Redis.Servers(ctx)
	if err != nil || servers.Memory == 0 {
		return 0, false, err
	}
	free := servers.Room - servers.SmallestMemory/10
	if servers.EvictingPolicy == "" {
		return free, true, nil
	}
	usage, err := a.store.Usage(ctx)
	restOfQuarter := servers.SmallestMemory/4 - logBytes(max(usage.Erases, 0), "")
	return max(free, restOfQuarter), true, err
}

// waitForWriters delays an erase, by a few seconds at most, while a writer in its lanes has asked for that.
// Each erase makes every writer sync, so a stream of them could otherwise keep a more distant process from writing.
func (a *Admin) waitForWriters(ctx context.Context, lanes bitpage.LaneSet) {
	const longestDelay = 4 * time.Second
	var calls []redisrun.Call
	for lane := range lanes.All() {
		calls = append(calls, erasesWaitScript.Call([]string{a.store.Keys.State(lane)}))
	}
	deadline := time.Now().Add(longestDelay)
	for {
		var wait time.Duration
		for _, result := range a.store.Redis.Run(ctx, calls...) {
			var milliseconds int64
			if result.Scan(&milliseconds) == nil { // an error is for the erase itself to meet
				wait = max(wait, time.Duration(milliseconds)*time.Millisecond)
			}
		}
		wait = min(wait, time.Until(deadline))
		if wait <= 0 || !redisrun.Sleep(ctx, wait) {
			return
		}
	}
}
