package store

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var metadataScript = NewScript(RegistryLua, MetadataLua, "return readMetadata()")

// Metadata is the meta and some of the registry at one instant.
type Metadata struct {
	Meta Meta
	// Policy is the zone and the retention that this process goes by.
	Policy    KeepPolicy
	RedisTime time.Time
	// NamedEvents is the number of events other than the default one.
	NamedEvents int
	// EventNames is those events, if they were asked for.
	EventNames []string
	// Registry has the entries of the events that were asked for. Reads share each event's, so they must not be changed.
	Registry map[string]map[bitpage.Page]DayRange
	Groups   map[string]*Group // by pattern, as the caller has added them
	// SheetPages is the pages in which any event has sheets. Reads share the map, so it must not be changed.
	SheetPages map[bitpage.Page]bool
	// RegistryEra changes whenever entries have rightly gone before their time:
	// with the meta, by a drop, or under another retention.
	RegistryEra string

	// followed is the copy that AddFollowed has taken entries from.
	followed           *followedRegistry
	sortedSheetPages   []bitpage.Page
	sheetListIsDamaged bool
	garbage            map[string][]string // the fields of each event's registry key that mean nothing
	// recordedLosses is how many of the losses that this process has found were in the meta when it was read.
	recordedLosses int
}

// ReadMetadata reads the meta and the given events' registry entries, as they are stored.
// It writes the meta if Redis has none. Whoever relies on the entries calls ReadRepaired instead.
func (s *Store) ReadMetadata(ctx context.Context, events ...string) (Metadata, error) {
	return s.readMetadata(ctx, MetadataScope{Events: events})
}

// ReadEventList is ReadMetadata with EventNames in place of registry entries.
func (s *Store) ReadEventList(ctx context.Context) (Metadata, error) {
	return s.readMetadata(ctx, MetadataScope{EventList: true})
}

// ExtraCalls is calls that share the round trip of a read of the metadata, and afterwards their results.
type ExtraCalls struct {
	Calls []redisrun.Call
	// Joined, unless it is nil, does the work of a single call in the metadata's own script, which saves Redis
	// starting another. It returns the reply of readMetadata in [MetadataLua], and then that of the call.
	Joined *redisrun.Script

	Results []redisrun.Result
	// WasJoined is set if that has worked, so that the result and the metadata are of one instant.
	WasJoined bool
	// JoinIsCrossSlot is set if the server will never run such a script. There are then no Results.
	JoinIsCrossSlot bool
}

// MetadataScope is what a read of the metadata covers beside the meta.
type MetadataScope struct {
	// Events is those whose registry entries are read.
	Events []string
	// EventList asks for the names of all events, in place of any entries.
	EventList bool
	// KnownSheetPages is pages that the caller knows to have sheets, so that the meta's list must have them.
	KnownSheetPages map[bitpage.Page]bool
	// Extra may be nil.
	Extra *ExtraCalls
}

func (s *Store) readMetadata(ctx context.Context, scope MetadataScope) (Metadata, error) {
	// Taken before the read, or a meta that is written meanwhile would look lost.
	known := s.known.Load()
	found, err := s.fetchMetadata(ctx, scope)
	if err != nil {
		return Metadata{}, err
	}
	s.noteNoTTL(&found.Meta)
	s.heads.readSettled(&found.Meta, s.Now())
	if known.matches(&found.Meta) {
		found.Policy = known.policy
	} else if err := s.adopt(ctx, known, &found); err != nil {
		return Metadata{}, err
	}
	found.setSheetPages(found.Meta.sheetPages) // only now, since adopt may have replaced the meta
	found.sheetListIsDamaged = found.Meta.sheetListIsDamaged
	return found, s.migrate(ctx, found.Meta.format)
}

// fetchMetadata takes one round trip, unless the events have many entries.
func (s *Store) fetchMetadata(ctx context.Context, scope MetadataScope) (Metadata, error) {
	found := Metadata{
		Registry:       make(map[string]map[bitpage.Page]DayRange, len(scope.Events)),
		recordedLosses: s.heads.recordedLosses(),
	}
	// Most events have one entry, so the first scripts are given many. A script stops when
	// it is full, and the events that are left are then taken to be as large as can be.
	rest, err := s.fetchSomeMetadata(ctx, &found, scope, oneEntryLoad)
	for err == nil && len(rest) > 0 {
		rest, err = s.fetchSomeMetadata(ctx, &found, MetadataScope{Events: rest}, RegistryLoad)
	}
	return found, err
}

func oneEntryLoad(event string) redisrun.Load {
	return redisrun.Load{Args: 2, Bytes: 200 + 2*len(event), Commands: 4}
}

// fetchSomeMetadata makes one round trip, and returns the events for which the scripts had no room.
func (s *Store) fetchSomeMetadata(
	ctx context.Context, found *Metadata, scope MetadataScope, load func(event string) redisrun.Load,
) (rest []string, err error) {
	runs := slices.Collect(redisrun.Split(scope.Events, load))
	if len(runs) == 0 {
		runs = append(runs, nil)
	}
	calls := make([]redisrun.Call, len(runs))
	for i, events := range runs {
		calls[i] = s.metadataCall(scope.EventList, events)
	}
	for i, result := range s.runWithExtra(ctx, calls, cmp.Or(scope.Extra, &ExtraCalls{})) {
		read, err := s.scanMetadata(found, result, runs[i])
		if err != nil {
			return nil, err
		}
		rest = append(rest, runs[i][read:]...)
	}
	return rest, nil
}

// runWithExtra returns the results of the metadata's calls, and leaves those of the others in extra.
func (s *Store) runWithExtra(ctx context.Context, calls []redisrun.Call, extra *ExtraCalls) []redisrun.Result {
	if extra.Joined != nil && len(calls) == 1 && len(extra.Calls) == 1 {
		own, other := calls[0], extra.Calls[0]
		joined := extra.Joined.Call(slices.Concat(own.Keys, other.Keys), slices.Concat(own.Args, other.Args)...)
		joined.ReplyBytes = own.ReplyBytes + other.ReplyBytes
		joined.IsQuick = true
		results := make([]redisrun.Result, 2)
		err := s.Redis.RunOne(ctx, joined, &results[0].Reply, &results[1].Reply)
		// If Redis has refused, the calls are tried apart, since the metadata may be sound.
		if err == nil || !redisrun.CauseOf(err).Answered() {
			results[0].Err = err
			extra.Results = results[1:]
			extra.WasJoined = true
			return results[:1]
		}
		if redisrun.CauseOf(err) == redisrun.CrossSlot {
			extra.JoinIsCrossSlot = true
			return s.Redis.Run(ctx, calls...)
		}
	}
	results := s.Redis.Run(ctx, append(calls, extra.Calls...)...)
	extra.Results = results[len(calls):]
	return results[:len(calls)]
}

func (s *Store) metadataCall(listEvents bool, events []string) redisrun.Call {
	call := metadataScript.Call([]string{s.Keys.Meta(), s.Keys.Events()}, listEvents, len(events))
	call.Keys = slices.Grow(call.Keys, len(events))
	for _, event := range events {
		call.Keys = append(call.Keys, s.Keys.Registry(event))
	}
	call.Args = redisrun.AppendPointers(call.Args, events)
	call.ReplyBytes = min(len(events)*RegistryLoad("").Bytes, redisrun.ScriptBytes)
	return call
}

// scanMetadata takes in one script's reply, and returns how many of the events it has the entries of.
func (s *Store) scanMetadata(m *Metadata, result redisrun.Result, events []string) (read int, err error) {
	var metaText string
	var seconds int64
	if err := result.Take(&metaText, &seconds, &m.NamedEvents, &m.EventNames); err != nil {
		return 0, err
	}
	m.Meta = s.lastMeta.of(metaText, parseMeta)
	m.RedisTime = time.Unix(seconds, 0)
	if m.RegistryEra == "" {
		m.RegistryEra = m.Meta.registryEra
	} else if m.RegistryEra != m.Meta.registryEra {
		m.RegistryEra = NewToken() // the entries are of two eras, so they can be compared with no others
	}
	read = len(result.Reply)
	parsed := map[string]eventEntries{} // small events that have the same days have the same text
	for _, event := range events[:read] {
		var text string
		if err := result.Take(&text); err != nil {
			return 0, err
		}
		entries, isParsed := parsed[text]
		if !isParsed {
			entries = s.lastEntries.of(text, parseEntries)
			parsed[text] = entries
		}
		m.Registry[event] = entries.pages
		if entries.garbage != nil {
			if m.garbage == nil {
				m.garbage = map[string][]string{}
			}
			m.garbage[event] = entries.garbage
		}
	}
	return read, nil
}

// lastParsed remembers what the last hash was parsed into, since few change between two queries.
// The zero value is ready, and safe for concurrent use.
type lastParsed[T any] struct{ last atomic.Pointer[parsedHash[T]] }

type parsedHash[T any] struct {
	text  string
	value T
}

// of returns a value that callers share, and so must not change.
func (l *lastParsed[T]) of(text string, parse func(hash map[string]string) T) T {
	last := l.last.Load()
	if last == nil || last.text != text {
		last = &parsedHash[T]{text: text, value: parse(redisrun.ParseHash(text))}
		l.last.Store(last)
	}
	return last.value
}

// OldestStored is the oldest day that may still have pages. It goes by the
// slower of the two clocks, and a day later, so that one machine with a wrong
// date cannot hide live history from all the others.
func (s *Store) OldestStored(found Metadata) calendar.Bucket {
	return found.Policy.Calendar.Widest().Oldest(calendar.Day, s.SlowerClock(found).Add(-calendar.ClockLead))
}

// SlowerClock is the time by this machine, or by Redis when the metadata was read, whichever is earlier.
func (s *Store) SlowerClock(found Metadata) time.Time {
	return slices.MinFunc([]time.Time{s.Now(), found.RedisTime}, time.Time.Compare)
}

// RunningSlowerClock returns a clock that starts at SlowerClock and keeps running, for work that takes long.
func (s *Store) RunningSlowerClock(found Metadata) func() time.Time {
	start := s.SlowerClock(found)
	began := time.Now()
	return func() time.Time { return start.Add(time.Since(began)) }
}

// storedDays returns the days that may have pages by this clock, by Redis's, or by a registry entry.
func (s *Store) storedDays(found Metadata, registered DayRange) []calendar.Bucket {
	latest := slices.MaxFunc([]time.Time{s.Now(), found.RedisTime}, time.Time.Compare)
	lastDate := max(registered.Last, calendar.LatestDate(latest)) // marks for a date can be two days ahead of the zone
	end := max(latest.Add(calendar.ClockLead).Unix(), found.Policy.Calendar.EndOf(lastDate))
	span := calendar.Span{Start: s.OldestStored(found).Start, End: end}
	return found.Policy.Calendar.Run(calendar.Day, span)
}
