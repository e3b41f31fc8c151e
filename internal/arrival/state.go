package arrival

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// The fields of a group's state that Go reads. The scripts keep some more.
const (
	idField       = "id"
	eventField    = "event"
	gapField      = "gap"
	leaseField    = "lease"
	versionField  = "version"
	progressField = "progress"
)

// state is a group as it was read. A failover may take it back to any earlier one.
type state struct {
	name string
	// id tells the group from others that have had its name. It is "" if there is no such group.
	id string
	Settings
	// version is a token that changes with the progress, the record, and each addition to the stream.
	version string
	progress

	redisTime time.Time
	backlog   int
	hasTurn   bool
}

// progress is how far a group has come. Minutes are in Unix seconds.
type progress struct {
	// Position is the minute in which the last complete search began, or the one at which a search had to stop.
	// It is 0 until the arrivals from before the group's creation have been recorded.
	Position int64 `json:"position,omitempty"`
	// Began is the first position.
	Began int64 `json:"began,omitempty"`
	// IsRecreated is set if Redis has lost the group. Its record then lacks those who arrived before it began.
	IsRecreated bool `json:"recreated,omitempty"`
	// HeldUntil is the time before which the position does not move on through the kept minutes.
	HeldUntil int64 `json:"held_until,omitempty"`
	// MissedUntil is the end of the last time whose users came from hours and days. Earlier minutes are not read.
	MissedUntil int64 `json:"missed_until,omitempty"`
	// Batches is the number of the record's latest batch.
	Batches int64 `json:"batches,omitempty"`
	// Generation is a token that changes when the batches have to be read again.
	Generation string `json:"generation,omitempty"`
	// Dictionary has the versions that the record's ordinals rely on.
	Dictionary store.LatestVersions `json:"dictionary,omitzero"`
	// Losses counts the times that Redis has lost those versions.
	Losses int64 `json:"losses,omitempty"`
	// Erased has, for each lane that the group may have users of, the erase version that it has been cleared up to.
	Erased eraseVersions `json:"erased,omitzero"`
}

// eraseVersions has "" for a lane that is of no concern.
type eraseVersions [bitpage.Lanes]string

func (v *eraseVersions) lanes() (lanes bitpage.LaneSet) {
	for lane := range bitpage.Lanes {
		if v[lane] != "" {
			lanes |= lane.Set()
		}
	}
	return lanes
}

func (s *state) exists() bool   { return s.id != "" }
func (s *state) hasBegun() bool { return s.Position != 0 }

// groupKeys returns the keys that lua/group.lua takes.
func (g *Groups) groupKeys(name string) []string {
	keys := g.store.Keys
	return []string{keys.ArrivalGroup(name), keys.ArrivalStream(name), keys.ArrivalRecord(name), keys.ArrivalGroups()}
}

func (p *progress) encode() []byte {
	encoded, _ := json.Marshal(p) // which has only plain values
	return encoded
}

func newStateFields(s Settings, start progress) []any {
	return []any{
		idField, store.NewToken(), eventField, s.Event, gapField, int64(s.Gap.Seconds()), leaseField, s.Lease.Milliseconds(),
		versionField, store.NewToken(), progressField, start.encode(),
	}
}

// readState also asks for the turn to find, unless process is "".
func (g *Groups) readState(ctx context.Context, name, process string) (*state, error) {
	// A turn outlasts one late poll. It is also how long arrivals wait when the process that has it dies.
	turn := 2 * g.pollEvery
	var fields map[string]string
	var milliseconds int64
	var backlog int
	var hasTurn bool
	call := stateScript.Call(g.groupKeys(name), process, turn.Milliseconds())
	if err := g.store.Redis.RunOne(ctx, call, &fields, &milliseconds, &backlog, &hasTurn); err != nil {
		return nil, err
	}
	s, err := g.parseState(name, fields)
	s.redisTime = time.UnixMilli(milliseconds)
	s.backlog = backlog
	s.hasTurn = hasTurn
	return s, err
}

func (g *Groups) parseState(name string, fields map[string]string) (*state, error) {
	s := &state{name: name, id: fields[idField], version: fields[versionField]}
	if !s.exists() {
		return s, nil
	}
	gap, gapErr := strconv.ParseInt(fields[gapField], 10, 64)
	lease, leaseErr := strconv.ParseInt(fields[leaseField], 10, 64)
	s.Settings = Settings{Event: fields[eventField], Gap: time.Duration(gap) * time.Second, Lease: time.Duration(lease) * time.Millisecond}
	if err := errors.Join(gapErr, leaseErr, json.Unmarshal([]byte(fields[progressField]), &s.progress)); err != nil {
		return s, g.store.Redis.BadKey(g.store.Keys.ArrivalGroup(name), err)
	}
	return s, nil
}

// commitCall starts the call of a script that stores the state's progress if the group is still as it was read.
// The state takes on the new version, so that a further call succeeds only after this one.
func (g *Groups) commitCall(script *redisrun.Script, s *state, args ...any) redisrun.Call {
	readVersion := s.version
	s.version = store.NewToken()
	return script.Call(g.groupKeys(s.name), append([]any{readVersion, s.version, s.encode()}, args...)...)
}

// change is what lua/change.lua does beside storing the progress.
type change struct {
	trimThrough int64
	// removed has the IDs of entries to take out of the stream.
	removed []string
	// rewritten replace the batches of the same numbers.
	rewritten []batch
}

func (g *Groups) changeCall(s *state, c change) redisrun.Call {
	call := g.commitCall(changeScript, s, c.trimThrough, len(c.removed))
	call.Args = redisrun.AppendPointers(call.Args, c.removed)
	for _, b := range c.rewritten {
		call.Args = append(call.Args, b.number, b.encode())
	}
	return call
}

// commit runs calls from commitCall in order. It fails with redisrun.ErrConflict if the group has changed.
func (g *Groups) commit(ctx context.Context, calls ...redisrun.Call) error {
	for _, result := range g.store.Redis.Run(ctx, calls...) {
		var isDone bool
		if err := result.Scan(&isDone); err != nil {
			return err
		}
		if !isDone {
			return redisrun.ErrConflict
		}
	}
	return nil
}

// afterConflict starts over from the group's state.
var afterConflict = redisrun.Retry{Attempts: redisrun.MaxConflicts, If: redisrun.IsConflict, Pause: true}
