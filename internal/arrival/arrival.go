// Package arrival turns marks into work that a group of consumers does once.
//
// An arrival is a stored mark in a minute when the user has none in the gap before it. Whoever takes from a group
// first works out which arrivals are new, and appends them to the group's Redis stream. Delivery, acknowledgement
// and redelivery are left to the stream's consumer group. docs/storage.md describes the keys.
//
//	arrival.go    creating, listing and deleting groups; settings.go checks what is asked for
//	take.go       taking, and waiting to; stream.go has the entries and their tokens
//	state.go      a group's state, which changes by compare-and-set
//	record.go     who has been announced; batch.go is its format
//	finder.go     one round of finding and announcing
//	search.go     the new arrivals of the kept minutes; missed.go, the users of the time before those
//	erase.go      taking erased users out of a group
//	outage.go     going on after an outage
//
// All that a process remembers is checked against Redis in each round, so any process can take over at any time.
package arrival

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/query"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
)

const (
	// MaxGroups is how many groups a namespace may have.
	MaxGroups = 64
	// MaxBacklog is how many unacknowledged arrivals a group holds. Further ones wait in the marks.
	MaxBacklog = 100_000
	// MaxLimit is how many arrivals one call may take.
	MaxLimit = 10_000
)

// Arrival is one user's arrival, as it is delivered.
type Arrival struct {
	ID string
	// At is the minute of the mark.
	At time.Time
	// Token acknowledges the arrival. It is the same each time that the arrival is delivered.
	Token string
	// Lease is the group's.
	Lease time.Duration
}

// GroupStatus describes a group.
type GroupStatus struct {
	Name string
	Settings
	// Waiting arrivals have never been delivered, and Unacknowledged ones have. Together they are the backlog.
	Waiting, Unacknowledged int
	// Position is the minute up to which arrivals have been found.
	Position time.Time
}

// Config is what the groups of one process need.
type Config struct {
	// Reader is the process's cache of the namespace.
	Reader *read.Reader
	// Flush delivers the process's pending marks.
	Flush func(context.Context) error
	// FinishErasing returns once every erase and drop that has begun is complete.
	FinishErasing func(context.Context) error
	// Interval is the flush interval.
	Interval time.Duration
	// IsMachineClock says that the store goes by real time, so that its clock can be compared with Redis's.
	IsMachineClock bool
	// MaxBacklog takes the place of the constant unless it is 0. It is for tests.
	MaxBacklog int
}

// Groups is one process's access to the groups of a namespace. It is safe for concurrent use, and runs no goroutine.
type Groups struct {
	config Config
	store  *store.Store
	engine *query.Engine
	// process stands for this process when it has the turn to find.
	process string
	// pollEvery is how often a waiting caller looks for arrivals.
	pollEvery time.Duration

	// open ends at Close.
	open  context.Context
	close context.CancelFunc

	// hasNewErases is set when the process has heard of erases that the groups may not be clear of.
	hasNewErases atomic.Bool
	warnedDenied atomic.Bool

	mu sync.Mutex
	// finders has those of the groups that this process has lately taken from, by the group's ID.
	finders map[string]*finder
	// sightings has the same groups by name, and those that it has lately failed to reach.
	sightings map[string]sighting
}

// New does no I/O.
func New(config Config) *Groups {
	if config.MaxBacklog == 0 {
		config.MaxBacklog = MaxBacklog
	}
	g := &Groups{
		config:    config,
		store:     config.Reader.Store,
		engine:    query.NewStored(config.Reader),
		process:   store.NewToken(),
		pollEvery: min(max(config.Interval/5, 20*time.Millisecond), 200*time.Millisecond),
		finders:   map[string]*finder{},
		sightings: map[string]sighting{},
	}
	g.open, g.close = context.WithCancel(context.Background())
	return g
}

// Close ends every Take, and refuses further calls. What is in hand can still be acknowledged or released.
func (g *Groups) Close() { g.close() }

func (g *Groups) checkOpen() error {
	if g.open.Err() != nil {
		return fault.ErrClosed
	}
	return nil
}

// openGroup returns a group's state, and first creates the group if need be.
func (g *Groups) openGroup(ctx context.Context, name string, wanted Settings) (*state, error) {
	s, err := g.readState(ctx, name, "")
	if err != nil {
		return nil, err
	}
	if !s.exists() {
		s, err = g.create(ctx, name, wanted)
		if err != nil {
			return nil, err
		}
	}
	return s, wanted.checkAgainst(name, s.Settings)
}

// create returns the state of the new group, or of one that another caller has just created.
func (g *Groups) create(ctx context.Context, name string, wanted Settings) (*state, error) {
	settings, start := g.startOf(name, wanted)
	found, err := g.store.ReadMetadata(ctx)
	if err != nil {
		return nil, err
	}
	if err := checkGapFits(settings.Gap, found.Policy.Calendar.Keep); err != nil {
		return nil, err
	}
	call := createScript.Call(g.groupKeys(name), name, MaxGroups)
	call.Args = append(call.Args, newStateFields(settings, start)...)
	var fields map[string]string
	if err := g.store.Redis.RunOne(ctx, call, &fields); err != nil {
		return nil, err
	}
	s, err := g.parseState(name, fields)
	if err == nil && !s.exists() {
		err = fault.New(fault.ErrLimitExceeded,
			"group %q cannot be created, since the namespace has %d arrival groups: delete one that is no longer used",
			name, MaxGroups)
	}
	return s, err
}

// Delete removes a group with all its arrivals. A group that does not exist is no error.
func (g *Groups) Delete(ctx context.Context, group string) error {
	if err := g.checkOpen(); err != nil {
		return err
	}
	if err := checkName(group); err != nil {
		return err
	}
	g.forgetSighting(group)
	// The state is not parsed, so that a damaged group can be deleted too.
	var fields map[string]string
	if err := g.store.Redis.RunOne(ctx, stateScript.Call(g.groupKeys(group), "", 0), &fields); err != nil {
		return err
	}
	return g.store.Redis.RunOne(ctx, deleteScript.Call(g.groupKeys(group), group, fields[idField]))
}

// List returns the groups in the order of their names.
func (g *Groups) List(ctx context.Context) ([]GroupStatus, error) {
	if err := g.checkOpen(); err != nil {
		return nil, err
	}
	names, err := g.names(ctx)
	if err != nil {
		return nil, err
	}
	calls := make([]redisrun.Call, len(names))
	for i, name := range names {
		calls[i] = statusScript.Call(g.groupKeys(name))
	}
	var groups []GroupStatus
	for i, result := range g.store.Redis.Run(ctx, calls...) {
		var fields map[string]string
		var backlog, delivered int
		if err := result.Scan(&fields, &backlog, &delivered); err != nil {
			return nil, err
		}
		s, err := g.parseState(names[i], fields)
		if err != nil {
			return nil, err
		}
		if !s.exists() {
			continue
		}
		status := GroupStatus{Name: s.name, Settings: s.Settings, Waiting: backlog - delivered, Unacknowledged: delivered}
		if s.hasBegun() {
			status.Position = g.timeOf(s.Position)
		}
		groups = append(groups, status)
	}
	return groups, nil
}

func (g *Groups) names(ctx context.Context) (names []string, err error) {
	err = g.store.Redis.RunOne(ctx, listScript.Call([]string{g.store.Keys.ArrivalGroups()}), &names)
	slices.Sort(names)
	return names, err
}

// timeOf returns a minute in the namespace's zone.
func (g *Groups) timeOf(minute int64) time.Time {
	at := time.Unix(minute, 0).UTC()
	if zone := g.store.KnownCalendar().Zone; zone != nil {
		return at.In(zone)
	}
	return at
}

// Tidy is a background task. It lets go of what the process remembers of the groups that it no longer takes from,
// and clears all groups of the erases that it has been told of.
func (g *Groups) Tidy(ctx context.Context) error {
	const idleFor = time.Minute
	g.mu.Lock()
	maps.DeleteFunc(g.finders, func(_ string, f *finder) bool { return f.callers == 0 && time.Since(f.usedAt) > idleFor })
	maps.DeleteFunc(g.sightings, func(_ string, last sighting) bool { return time.Since(last.updatedAt) > idleFor })
	g.mu.Unlock()

	if !g.hasNewErases.Swap(false) {
		return nil
	}
	return g.RemoveErased(ctx)
}
