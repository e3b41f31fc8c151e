package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var metadataScript = redisrun.NewScript(Lua(luaFiles, "registry", "survey"))

// namespace is the part of the meta that a process remembers between surveys.
type namespace struct {
	KeepPolicy
	Epoch string
}

// matches reports whether a survey has read the meta as it is remembered. Nil matches none.
func (n *namespace) matches(found Metadata) bool {
	return n != nil && found.Meta["epoch"] == n.Epoch && isKnownFormat(found.Meta) &&
		found.Recorded(RevisionField) == n.KeepRevision && found.Meta["zone"] == n.Zone.String()
}

// Metadata is the meta and some of the registry at one instant.
type Metadata struct {
	namespace
	Meta        map[string]string
	RedisTime   time.Time
	NamedEvents int
	EventNames  []string // only if asked for
	Registry    map[string]map[bitpage.Page]DayRange
	Groups      map[string]*Group // by pattern, as the caller has added them
	// SheetPages is the pages in which any event has sheets.
	SheetPages       map[bitpage.Page]bool
	sheetPagesSpoilt bool
	// RegistryEra changes whenever entries have rightly gone before their time: with the meta, by a drop, or under another retention.
	RegistryEra string
	garbage     map[string][]string // the fields of each event that mean nothing
}

// Recorded returns a time that the meta records, or 0.
func (s Metadata) Recorded(field string) int64 {
	seconds, _ := strconv.ParseInt(s.Meta[field], 10, 64)
	return seconds
}

// Origin identifies the namespace in its backups. Unlike the epoch, it outlasts the restart of an embedded store.
func (s Metadata) Origin() string { return cmp.Or(s.Meta["origin"], s.Epoch) }

// UsedLanes returns the lanes that have been written to.
func (s Metadata) UsedLanes() (lanes bitpage.LaneSet) {
	for lane := range bitpage.Lanes {
		if s.Meta[LaneField(lane)] != "" {
			lanes |= lane.Set()
		}
	}
	return lanes
}

// EraseNotice changes whenever a user has been erased.
func (s Metadata) EraseNotice() string { return s.Meta["erase_notice"] }

// DroppingField of the meta is the number and the event of a drop that is under way.
const DroppingField = "dropping"

// Calendar returns the namespace's zone and retention as of the latest survey.
// It asks Redis only until it has had one answer.
func (s *Store) Calendar(ctx context.Context) (calendar.Calendar, error) {
	if known := s.known.Load(); known != nil {
		return known.Calendar, nil
	}
	found, err := s.ReadMetadata(ctx, false)
	return found.Calendar, err
}

// KnownCalendar is Calendar without I/O. Until Redis has answered, it has
// only what was set.
func (s *Store) KnownCalendar() calendar.Calendar {
	if known := s.known.Load(); known != nil {
		return known.Calendar
	}
	return s.Wanted
}

// Metadata reads the meta and the given events' registry entries. It writes the
// meta if Redis has none.
func (s *Store) ReadMetadata(ctx context.Context, listEvents bool, events ...string) (Metadata, error) {
	return s.readMetadata(ctx, listEvents, events, nil)
}

// ExtraCalls is calls that share a survey's round trip, and then their results.
type ExtraCalls struct {
	Calls   []redisrun.Call
	Results []redisrun.Result
}

func (s *Store) readMetadata(ctx context.Context, listEvents bool, events []string, riders *ExtraCalls) (Metadata, error) {
	// Taken before the read, or a meta written meanwhile would look lost.
	known := s.known.Load()
	found := Metadata{Registry: make(map[string]map[bitpage.Page]DayRange, len(events)), garbage: map[string][]string{}}
	// Most events have one entry. A script stops when it is full, and the rest are then taken to be as large as can be.
	load := func(event string) redisrun.Load {
		return redisrun.Load{Args: 2, Bytes: 200 + 2*len(event), Commands: 4}
	}
	for first := true; first || len(events) > 0; first, load, riders = false, RegistryLoad, nil {
		var err error
		if events, err = s.readSomeMetadata(ctx, &found, listEvents, slices.Collect(redisrun.Split(events, load)), cmp.Or(riders, &ExtraCalls{})); err != nil {
			return Metadata{}, err
		}
	}
	found.SheetPages, found.sheetPagesSpoilt = parseSheetPages(found.Meta)
	s.noteNoTTL(found)
	s.heads.readSettled(found, s.Now())
	if known.matches(found) {
		found.namespace = *known
		return found, s.migrate(ctx, found.Meta)
	}
	if known == nil && found.Meta["format"] == "" {
		if err := s.refuseIfEvictingAnyKey(ctx); err != nil {
			return Metadata{}, err
		}
	}
	found, err := s.adopt(ctx, known, found)
	if err != nil {
		return Metadata{}, err
	}
	return found, s.migrate(ctx, found.Meta)
}

// readSomeMetadata returns the events for which their scripts had no room.
func (s *Store) readSomeMetadata(ctx context.Context, found *Metadata, listEvents bool, runs [][]string, riders *ExtraCalls) (rest []string, err error) {
	if len(runs) == 0 {
		runs = append(runs, nil)
	}
	calls := make([]redisrun.Call, len(runs))
	for n, some := range runs {
		calls[n] = s.RegistryCall(metadataScript, listEvents && n == len(runs)-1, some)
		calls[n].ReplyBytes = min(len(some)*RegistryLoad("").Bytes, redisrun.ScriptBytes)
	}
	results := s.Redis.Run(ctx, slices.Concat(calls, riders.Calls)...)
	riders.Results = results[len(calls):]
	for n, result := range results[:len(calls)] {
		var seconds int64
		if err := result.Take(&found.Meta, &seconds, &found.NamedEvents, &found.EventNames); err != nil {
			return nil, err
		}
		if era := registryEra(found.Meta); found.RegistryEra == "" {
			found.RegistryEra = era
		} else if found.RegistryEra != era { // the entries are of two eras, and can be compared with no others
			found.RegistryEra = NewToken()
		}
		found.RedisTime, rest = time.Unix(seconds, 0), append(rest, runs[n][len(result.Reply):]...)
		for _, event := range runs[n][:len(result.Reply)] {
			var hash map[string]string
			if err := result.Take(&hash); err != nil {
				return nil, err
			}
			found.Registry[event], found.garbage[event] = parseRegistry(hash)
		}
	}
	return rest, nil
}

func registryEra(meta map[string]string) string {
	return meta["epoch"] + " " + meta["dropped"] + " " + meta[RevisionField]
}

// OwnsLane reports whether a lane was opened under this meta, whose epoch then starts the lane's.
func OwnsLane(found Metadata, laneEpoch string) bool {
	return strings.HasPrefix(laneEpoch, found.Epoch)
}

// tokenMark ends every token, and tells it from those in namespaces that fd3c02a made. See auditList in lua/registry.lua.
const tokenMark = "_"

// NewToken returns a text that no other process has.
func NewToken() string { return strings.ToLower(rand.Text()[:13]) + tokenMark }
