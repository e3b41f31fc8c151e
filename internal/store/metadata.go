package store

import (
	"cmp"
	"context"
	_ "embed"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var (
	//go:embed lua/metadata.lua
	metadataLua string

	metadataScript = NewScript(RegistryLua, metadataLua)
)

// Metadata is the meta and some of the registry at one instant.
type Metadata struct {
	Meta        Meta
	Policy      KeepPolicy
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

// ReadMetadata reads the meta and the given events' registry entries, as they are stored.
// It writes the meta if Redis has none.
func (s *Store) ReadMetadata(ctx context.Context, events ...string) (Metadata, error) {
	return s.readMetadata(ctx, false, events, nil)
}

// ReadEventList is ReadMetadata with EventNames in place of registry entries.
func (s *Store) ReadEventList(ctx context.Context) (Metadata, error) {
	return s.readMetadata(ctx, true, nil, nil)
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
	found.SheetPages, found.sheetPagesSpoilt = found.Meta.sheetPages()
	s.noteNoTTL(&found.Meta)
	s.heads.readSettled(found, s.Now())
	if known.matches(found) {
		found.Policy = known.policy
		return found, s.migrate(ctx, found.Meta.format)
	}
	if known == nil && found.Meta.format == "" {
		if err := s.refuseIfEvictingAnyKey(ctx); err != nil {
			return Metadata{}, err
		}
	}
	found, err := s.adopt(ctx, known, found)
	if err != nil {
		return Metadata{}, err
	}
	return found, s.migrate(ctx, found.Meta.format)
}

// readSomeMetadata returns the events for which their scripts had no room.
func (s *Store) readSomeMetadata(ctx context.Context, found *Metadata, listEvents bool, runs [][]string, riders *ExtraCalls) (rest []string, err error) {
	if len(runs) == 0 {
		runs = append(runs, nil)
	}
	calls := make([]redisrun.Call, len(runs))
	for n, some := range runs {
		calls[n] = metadataScript.Call([]string{s.Keys.Meta(), s.Keys.Events()}, listEvents && n == len(runs)-1)
		for _, event := range some {
			calls[n].Keys = append(calls[n].Keys, s.Keys.Registry(event))
			calls[n].Args = append(calls[n].Args, event)
		}
		calls[n].ReplyBytes = min(len(some)*RegistryLoad("").Bytes, redisrun.ScriptBytes)
	}
	results := s.Redis.Run(ctx, slices.Concat(calls, riders.Calls)...)
	riders.Results = results[len(calls):]
	for n, result := range results[:len(calls)] {
		var seconds int64
		var meta map[string]string
		if err := result.Take(&meta, &seconds, &found.NamedEvents, &found.EventNames); err != nil {
			return nil, err
		}
		found.Meta = parseMeta(meta)
		if era := found.Meta.registryEra; found.RegistryEra == "" {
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

// OldestStored is the oldest day that may still have pages. It goes by the
// slower of the two clocks, and a day later, so that one machine with a wrong
// date cannot hide live history from all the others.
func (s *Store) OldestStored(found Metadata) calendar.Bucket {
	return found.Policy.Calendar.Widest().Oldest(calendar.Day, s.SlowerClock(found).Add(-calendar.ClockLead))
}

// SlowerClock is the time by this machine or by Redis as of the survey, whichever is earlier.
func (s *Store) SlowerClock(found Metadata) time.Time {
	return slices.MinFunc([]time.Time{s.Now(), found.RedisTime}, time.Time.Compare)
}

// RunningSlowerClock returns a clock that starts at SlowerClock and keeps running, for work that takes long.
func (s *Store) RunningSlowerClock(found Metadata) func() time.Time {
	start := s.SlowerClock(found)
	began := time.Now()
	return func() time.Time { return start.Add(time.Since(began)) }
}

// StoredDays returns the days that may have pages by this clock, by Redis's, or by a registry entry.
func (s *Store) StoredDays(found Metadata, registered DayRange) []calendar.Bucket {
	latest := slices.MaxFunc([]time.Time{s.Now(), found.RedisTime}, time.Time.Compare)
	end := max(latest.Add(calendar.ClockLead).Unix(), found.Policy.Calendar.EndOf(registered.Last))
	return found.Policy.Calendar.Run(calendar.Day, calendar.Span{Start: s.OldestStored(found).Start, End: end})
}
