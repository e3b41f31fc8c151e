package store

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// laneSheetsPrefix, with a page's number, is the field by which a lane's state says that the page has sheets.
const laneSheetsPrefix = "sheets:"

// LaneState is the hash that describes a lane. A field that is missing or damaged reads as its zero value.
type LaneState struct {
	// Epoch is a token that changes whenever the lane has been lost and opened anew. It is "" before the first write.
	Epoch string
	// Head is the offset at which the journal ends, as it is stored: a script compares it as text.
	Head string
	// Ordinals is how many ordinals the dictionary has given out.
	Ordinals int64
	// SheetPages is the pages that have sheets.
	SheetPages []bitpage.Page
	// Dropped is the number of the latest drop that has begun in the lane.
	Dropped int64
	// Dropping is the number of the drop that is under way, and DropFailed of one that has met a damaged key.
	Dropping, DropFailed int64

	keepRevision int64
}

// ParseLaneState reads a lane's state, as a script has returned it.
func ParseLaneState(lane bitpage.Lane, hash map[string]string) LaneState {
	state := LaneState{
		Epoch:        hash[epochField],
		Head:         cmp.Or(hash["head"], "0"),
		Ordinals:     numberOrZero(hash["ordinals"]),
		Dropped:      numberOrZero(hash[droppedField]),
		Dropping:     numberOrZero(hash[droppingField]),
		DropFailed:   numberOrZero(hash["drop_failed"]),
		keepRevision: numberOrZero(hash[revisionField]),
	}
	for field := range hash {
		digits, isPage := strings.CutPrefix(field, laneSheetsPrefix)
		if !isPage {
			continue
		}
		if number, err := strconv.ParseUint(digits, 10, 16); err == nil {
			state.SheetPages = append(state.SheetPages, bitpage.Page{Lane: lane, Number: uint16(number)})
		}
	}
	return state
}

// LaneStates returns the state of every lane that holds pages.
func (s *Store) LaneStates(ctx context.Context) (states [bitpage.Lanes]LaneState, err error) {
	calls := make([]redisrun.Call, bitpage.Lanes)
	for lane := range bitpage.Lanes {
		calls[lane] = stateScript.Call([]string{s.Keys.State(lane)})
	}
	for lane, result := range s.Redis.Run(ctx, calls...) {
		var hash map[string]string
		err = redisrun.Worst(err, result.Scan(&hash))
		states[lane] = ParseLaneState(bitpage.Lane(lane), hash)
	}
	return states, err
}
