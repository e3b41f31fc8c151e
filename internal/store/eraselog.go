package store

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// userHash stands for an erased user in the erase log, which must not name them.
// The zero value stands for everybody.
type userHash = [16]byte

func hashUser(id []byte) userHash {
	sum := sha256.Sum256(id)
	return userHash(sum[:len(userHash{})])
}

// EraseLogMember is how the log says that a user was erased from an event.
// An empty event is all of them, and an empty ID is everybody: the event was dropped.
func EraseLogMember(id, event string) (member string) {
	if id != "" {
		sum := hashUser([]byte(id))
		member = hex.EncodeToString(sum[:])
	}
	if event != "" {
		member += ":" + event
	}
	return member
}

// MaxEraseScore is the highest score of an erase log that Redis holds exactly.
const MaxEraseScore = 1<<53 - 1

// EraseLogEntry is one erase or drop in a lane's log.
type EraseLogEntry struct {
	Lane   bitpage.Lane
	Member string // as by EraseLogMember
	// Score is when it began, in microseconds by the clock of the lane's server.
	Score int64
}

// ReadEraseLogs reads the erase logs of some lanes, in as many round trips as that takes.
//
// A caller needs other facts of the same instant, so it brings its own script. run calls that for the
// lanes that have more, each from where it left off, and each reply begins with what readEraseLog
// in lua/erase_log.lua has returned. take is given the entries and the rest of the reply, which may
// be an error. If it returns an error, the reading stops.
func ReadEraseLogs(
	lanes []bitpage.Lane,
	run func(lanes []bitpage.Lane) []redisrun.Result,
	take func(lane bitpage.Lane, entries []EraseLogEntry, rest redisrun.Result) error,
) error {
	for len(lanes) > 0 {
		var unfinished []bitpage.Lane
		for i, result := range run(lanes) {
			var log []string
			var hasMore bool
			result.Err = result.Take(&log, &hasMore)
			if err := take(lanes[i], parseEraseLog(lanes[i], log), result); err != nil {
				return err
			}
			if hasMore {
				unfinished = append(unfinished, lanes[i])
			}
		}
		lanes = unfinished
	}
	return nil
}

func parseEraseLog(lane bitpage.Lane, membersAndScores []string) (entries []EraseLogEntry) {
	for pair := range slices.Chunk(membersAndScores, 2) {
		score, _ := strconv.ParseFloat(pair[1], 64) // some servers write an exponent
		entries = append(entries, EraseLogEntry{Lane: lane, Member: pair[0], Score: int64(min(score, MaxEraseScore))})
	}
	return entries
}

// ParseErasing reads the members of a lane's set of users who are being erased. Without any it returns nil.
func ParseErasing(lane bitpage.Lane, members []string) bitpage.Pages {
	if len(members) == 0 {
		return nil
	}
	users := bitpage.Pages{}
	for _, member := range members {
		if position, err := strconv.ParseUint(member, 10, 32); err == nil {
			users.Add(bitpage.BitIn(lane, uint32(position)))
		}
	}
	return users
}
