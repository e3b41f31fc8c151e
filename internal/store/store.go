// Package store is the schema of a namespace: its keys, its meta, its registry
// and its dictionary. The packages above it read and write the pages.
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

	// Appended has a bit for each lane whose journal this process has added unfolded users to since it last folded.
	Appended atomic.Uint32
	// Setbacks grows whenever Redis may have lost writes that this process had read.
	Setbacks atomic.Uint64
	// NamesAreScarce is set by a writer that finds the dictionary near its limit, until a reclaim has been considered.
	NamesAreScarce atomic.Bool

	allowEviction    bool
	known            atomic.Pointer[namespace] // nil until Redis has answered once
	searchedForLanes atomic.Bool               // that no event explains
	mayNotMigrate    atomic.Bool
	noTTL            atomic.Bool
	servers          serverWatch
	heads            headWatch
	refusals         refusals
	witness          witness
	backlogs         backlogs
	rebuilding       *semaphore.Weighted // guards lastRebuild
	lastRebuild      struct {
		event      string
		holdsUntil time.Time
		unrecorded DayRange
	}
}

// New does no I/O.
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
		rebuilding:    semaphore.NewWeighted(1),
	}
}

// tokenMark ends every token, and tells it from those in namespaces that fd3c02a made. See auditList in lua/registry.lua.
const tokenMark = "_"

// NewToken returns a text that no other process has.
func NewToken() string { return strings.ToLower(rand.Text()[:13]) + tokenMark }
