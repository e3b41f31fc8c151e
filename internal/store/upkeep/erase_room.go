package upkeep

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

const (
	// logEntryBytes is what one user takes in an erase log, apart from the event's name.
	logEntryBytes = 140
	// fewErases are never refused, since a user has a right to be erased from a full Redis too.
	fewErases = 100
)

// checkRoom refuses to erase more users than the erase log has room for. The scripts of an erase
// go on when Redis is full, so they would take it past its limit for as long as days are kept.
func (k *Keeper) checkRoom(ctx context.Context, event string, ids []string) error {
	if len(ids) <= fewErases {
		return nil
	}
	room, isLimited, err := k.roomForErases(ctx)
	entryBytes := int64(logEntryBytes + len(event))
	if err != nil || !isLimited || int64(len(ids))*entryBytes <= room {
		return err
	}
	// Users who are in the log already add nothing, and a name that goes makes about as much room as its entry takes.
	known, unknown, err := k.findListed(ctx, event, ids)
	if err != nil {
		return err
	}
	fresh := len(ids) - len(known) - len(unknown)
	if fresh <= fewErases || int64(fresh)*entryBytes <= room {
		return nil
	}
	return fault.New(fault.ErrLimitExceeded, "erasing %d users %s, so nobody was erased: raise maxmemory, or erase only the users who may have marks",
		len(ids), describeLack(int64(fresh)*entryBytes, room))
}

// CheckRoomForLog is checkRoom for a restore, whose erase log has so many entries. It takes those that the namespace has to be among them.
func (k *Keeper) CheckRoomForLog(ctx context.Context, entries int) error {
	if entries <= fewErases {
		return nil
	}
	room, isLimited, err := k.roomForErases(ctx)
	if err != nil || !isLimited {
		return err
	}
	usage, err := k.Usage(ctx)
	fresh := entries - max(usage.Erases, 0)
	if err != nil || fresh <= fewErases || int64(fresh)*logEntryBytes <= room {
		return err
	}
	return fault.New(fault.ErrLimitExceeded, "the backup's record of %d erases %s, so nothing was restored: raise maxmemory", entries, describeLack(int64(fresh)*logEntryBytes, room))
}

func describeLack(needed, room int64) string {
	return fmt.Sprintf("would add about %s to Redis's memory for as long as days are kept, but it has room for %s", humanize.IBytes(uint64(needed)), humanize.IBytes(uint64(max(room, 0))))
}

// roomForErases leaves a tenth of a server's memory to other writes. Where Redis makes room by evicting, the logs may take a quarter.
func (k *Keeper) roomForErases(ctx context.Context) (bytes int64, isLimited bool, err error) {
	said, err := k.Redis.Servers(ctx)
	if err != nil || said.Memory == 0 {
		return 0, false, err
	}
	bytes = said.Room - said.SmallestMemory/10
	if said.EvictingPolicy == "" {
		return bytes, true, nil
	}
	usage, err := k.Usage(ctx)
	return max(bytes, said.SmallestMemory/4-int64(max(usage.Erases, 0))*logEntryBytes), true, err
}

// waitForWriters holds an erase back, for a few seconds at most, while a writer in its lanes has asked for that.
func (k *Keeper) waitForWriters(ctx context.Context, lanes bitpage.LaneSet) {
	const patience = 4 * time.Second
	var calls []redisrun.Call
	for lane := range lanes.All() {
		calls = append(calls, erasesWaitScript.Call([]string{k.Keys.State(lane)}))
	}
	for giveUp := time.Now().Add(patience); ; {
		var wait time.Duration
		for _, result := range k.Redis.Run(ctx, calls...) {
			var milliseconds int64
			if result.Scan(&milliseconds) == nil { // or else the erase itself meets the error
				wait = max(wait, time.Duration(milliseconds)*time.Millisecond)
			}
		}
		wait = min(wait, time.Until(giveUp))
		if wait <= 0 || !redisrun.Sleep(ctx, wait) {
			return
		}
	}
}
