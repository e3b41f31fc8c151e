package connection

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/internal/redisrun"
)

// Views look for changes many times a second, and a script costs Redis several times as much as two plain commands.
// So their rounds go without one while all is well. A replica would answer those too, so no question relies on them.

const (
	// scriptInterval is how often a round of the views is a script all the same.
	scriptInterval = time.Second
	// entriesInPoll is few, since an entry may be large.
	entriesInPoll = 32
)

// poll reads the latest changes into r with plain commands. It reports false if the round needs the script.
func (c *Copy) poll(ctx context.Context, r *readReply) (isEnough bool, err error) {
	c.mu.Lock()
	at := c.position
	isAllWell := c.failure == nil && !c.recovery.isOn() && !c.isLoading() && time.Since(c.scriptAt) < scriptInterval
	c.mu.Unlock()
	if !isAllWell {
		return false, nil
	}

	// The state comes first. It tells of any loss before its head, and entries past the head wait for the next round.
	keys := c.config.Store.Keys
	readState := redisrun.Plain("hmget", keys.ConnectionState(), "epoch", "head", "lost_at", "damaged")
	readEntries := redisrun.Plain("xrange", keys.ConnectionChanges(), at.last.following(), "+", "count", entriesInPoll)
	readState.IsQuick, readEntries.IsQuick = true, true
	results := c.config.Store.Redis.Run(ctx, readState, readEntries)

	var epoch, head, lostAt, damaged string
	if err := cmp.Or(results[0].Scan(&epoch, &head, &lostAt, &damaged), results[1].Err); err != nil {
		return false, err
	}
	if epoch != at.epoch || cmp.Or(lostAt, "0") != strconv.FormatInt(at.lostAt, 10) || damaged != "" {
		return false, nil
	}
	end := entryID(cmp.Or(head, "0-0"))
	entries, reachesEnd := entriesBetween(at.last, end, results[1].Reply)
	if reachesEnd {
		r.epoch, r.head, r.lostAt = epoch, end, at.lostAt
		r.entries = entries
		r.isPlain = true
	}
	return reachesEnd, nil
}

// entriesBetween takes from XRANGE's reply the entries that lead from one position to another, if it has them all.
func entriesBetween(last, end entryID, items redisrun.Reply) (entries []streamEntry, reachesEnd bool) {
	for _, item := range items {
		entry, err := parseEntry(item)
		if last == end || err != nil || entry.previous != last {
			break
		}
		entries = append(entries, entry)
		last = entry.id
	}
	return entries, last == end
}

// parseEntry reads an item of XRANGE's reply, whose fields are those that lua/state.lua appends.
func parseEntry(item any) (entry streamEntry, err error) {
	var idAndFields, fields redisrun.Reply
	var name string
	if err := (redisrun.Reply{item}).Scan(&idAndFields); err != nil {
		return streamEntry{}, err
	}
	if err := idAndFields.Scan((*string)(&entry.id), &fields); err != nil {
		return streamEntry{}, err
	}
	err = fields.Scan(&name, (*string)(&entry.previous), &name, &entry.joined, &name, &entry.left)
	return entry, err
}
