// Package store is one namespace in Redis: its keys, its meta, its registry and its dictionary.
// The packages below this folder build on it to write, read, compact and erase the pages.
// docs/storage.md describes what is stored.
//
// Nearly all work begins by reading the [Metadata], which is the meta and some of the registry.
//
//	keys.go, ref.go      the name of every key, and of one page of one bucket
//	meta.go              the meta's fields; setmeta.go changes them, and lanestate.go has a lane's
//	metadata.go          reading the meta and the registry
//	adopt.go             agreeing with a meta that this process has not seen before
//	keeppolicy.go        revisions of the retention; reset.go, for a namespace without marks
//	registry.go          which pages an event has, and on which days
//	registrycache*.go    what a process remembers of that; group.go, the events of one pattern
//	repair.go            rebuilding what the registry has lost
//	dictionary.go        the versions that make an ordinal safe to use; lookup.go asks Redis, by the script of lanelookup.go
//	namecache.go         what a process remembers of the dictionary; places.go goes from name to ordinal, and names.go back
//	eraselog.go          reading the erase log; erasures.go, keeping its users out of buffered marks
//	session.go           a series of scripts that a failover cannot split unseen
//	storedpage.go        the forms of a page in Redis; fetch.go reads them, and rewrite.go replaces them
//	summary.go           the union of a page over a month, and how a script tells that it is current
//	inventory.go         every place in which some events may have users; keywalk.go visits them in batches
//	lease.go             keeping other processes from a background task that one is working on
//	script.go            the constants and Lua helpers that scripts share
//
// The rest makes sure that an answer is never quietly too low.
//
//	loss.go              recording a loss, and the warnings of an answer
//	inspect.go           what has happened to a lane since a writer last looked
//	heads.go             noticing that a journal has gone back; settled.go, for processes that have closed
//	servers.go           evictions, and the servers' risky settings
//	refusals.go          the times in which marks were refused at a limit
//	usage.go             how much a namespace holds of what has a limit
package store

import (
	"cmp"
	"crypto/rand"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// Config is what a Store needs. Every field has been validated.
type Config struct {
	Prefix string
	// Wanted holds the zone and retention that were set. The unset ones are
	// adopted from the namespace.
	Wanted calendar.Calendar
	// AllowEviction lets a new namespace begin on servers that may evict any key.
	AllowEviction bool
	Now           func() time.Time
	Log           *zap.Logger // may be nil
}

// Store is one namespace in Redis. It is safe for concurrent use.
type Store struct {
	Redis *redisrun.Runner
	Keys  Keys
	// Prefix, Wanted, Now and Log are as in Config.
	Prefix string
	Wanted calendar.Calendar
	Now    func() time.Time
	Log    *zap.Logger

	// Registry is what this process remembers of the registry.
	Registry RegistryCache
	// NameCache is what it remembers of the dictionary.
	NameCache NameCache

	// The parts of a process that write, read and compact tell each other of these. See their methods.
	unfoldedLanes    atomic.Uint32
	reclaimRequested atomic.Bool
	rollbacks        atomic.Uint64

	allowEviction bool
	known         atomic.Pointer[knownMeta] // nil until Redis has answered once
	followedReads *semaphore.Weighted       // lets one query at a time read into the followed copy of the registry
	lastMeta      lastParsed[Meta]
	lastEntries   lastParsed[eventEntries]
	mayNotMigrate atomic.Bool
	noTTL         atomic.Bool
	writesDenied  atomic.Pointer[time.Time] // when CheckWrites last lacked the permission
	servers       serverWatch
	heads         headWatch
	refusals      refusalLog
	backlogs      backlogs
	removals      atomic.Pointer[removalTally]
	rebuilds      rebuilds
}

// New returns the store of the namespace that config names. It does no I/O.
func New(rdb redis.UniversalClient, config Config) *Store {
	log := cmp.Or(config.Log, zap.NewNop())
	return &Store{
		Redis:         redisrun.New(rdb, log, cureFor),
		Keys:          Keys{config.Prefix},
		Prefix:        config.Prefix,
		Wanted:        config.Wanted,
		Now:           config.Now,
		Log:           log,
		allowEviction: config.AllowEviction,
		servers:       serverWatch{logged: map[string]bool{}},
		followedReads: semaphore.NewWeighted(1),
		rebuilds:      rebuilds{lock: semaphore.NewWeighted(1)},
	}
}

// NoteUnfolded remembers that this process has left users in the journals of some lanes, which it should fold.
func (s *Store) NoteUnfolded(lanes bitpage.LaneSet) { s.unfoldedLanes.Or(uint32(lanes)) }

// TakeUnfolded returns the lanes that have been noted since the last call.
func (s *Store) TakeUnfolded() bitpage.LaneSet { return bitpage.LaneSet(s.unfoldedLanes.Swap(0)) }

// Rollbacks returns a number that grows whenever the meta or the registry
// shows that Redis may have lost writes which this process had read.
func (s *Store) Rollbacks() uint64 { return s.rollbacks.Load() }

// RequestReclaim asks the background to look for unused names, because the dictionary is near its limit.
func (s *Store) RequestReclaim() { s.reclaimRequested.Store(true) }

// TakeReclaimRequest reports whether RequestReclaim has been called since the last call.
func (s *Store) TakeReclaimRequest() bool { return s.reclaimRequested.Swap(false) }

// tokenMark ends every token. An epoch without it is from the first release,
// whose meta does not say which keys are rightly missing. See auditList in lua/registry.lua.
const tokenMark = "_"

// NewToken returns a text that no other process has.
func NewToken() string { return strings.ToLower(rand.Text()[:13]) + tokenMark }
