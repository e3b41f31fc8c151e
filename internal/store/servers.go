package store

import (
	"context"
	_ "embed"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var (
	//go:embed lua/note_servers.lua
	noteServersLua string

	noteServersScript = NewScript(noteServersLua)
)

// serverWatch is what the servers last said of themselves, and what the meta then recorded of that.
type serverWatch struct {
	mu       sync.Mutex
	said     redisrun.Servers
	recorded Meta // zero unless they may evict
	asked    time.Time
	freshFor time.Duration
	// epoch is that of the meta for which ChooseTTLs has asked.
	epoch string
	// logged is the messages of the risks that have been logged.
	logged map[string]bool
}

// NoTTL reports whether history goes without TTLs, because Redis would evict it otherwise. It does no I/O.
func (s *Store) NoTTL() bool { return s.noTTL.Load() }

// refuseIfEvictingAnyKey keeps a new namespace off servers where nothing could protect it.
func (s *Store) refuseIfEvictingAnyKey(ctx context.Context) error {
	if s.allowEviction {
		return nil
	}
	said, _ := s.Redis.Servers(ctx) // a new namespace must get to work while a shard is down
	if !said.EvictsAnyKey() {
		return nil
	}
	return fault.New(fault.ErrConflict, "Redis has a memory limit and the maxmemory-policy %s, "+
		"under which it may evict any of prefix %q's history and undo its erases: "+
		"set the policy to noeviction or volatile-lru, use another Redis, or accept that with --allow-eviction",
		said.EvictingPolicy, s.Prefix)
}

// ChooseTTLs asks the servers once for each epoch, so that NoTTL is right before this process first writes.
func (s *Store) ChooseTTLs(ctx context.Context, found Metadata) {
	s.servers.mu.Lock()
	isChosen := s.servers.epoch == found.Meta.Epoch
	s.servers.mu.Unlock()
	if isChosen {
		return
	}
	_ = s.askServers(ctx, false) // or else WatchServers does
	s.servers.mu.Lock()
	defer s.servers.mu.Unlock()
	s.servers.epoch = found.Meta.Epoch
}

// NoteTTLsRemoved records that no eviction from now on can take a day.
func (s *Store) NoteTTLsRemoved(ctx context.Context) error { return s.askServers(ctx, true) }

// NoteTTLsPutBack records that evictions can take days again.
func (s *Store) NoteTTLsPutBack(ctx context.Context) error {
	found, err := s.ReadMetadata(ctx)
	if err != nil || found.Meta.TTLsRemovedAt == 0 {
		return err
	}
	return s.setMeta(ctx, &found.Meta, noTTLAtField, "0")
}

// WatchServers records evictions as they happen, since a restart would hide them.
// Where the policy is noeviction it asks only once a minute, so that idling costs little.
func (s *Store) WatchServers(ctx context.Context) error {
	w := &s.servers
	w.mu.Lock()
	age := time.Since(w.asked)
	isDue := age >= w.freshFor && (w.said.MayEvict || age >= time.Minute)
	w.mu.Unlock()
	if !isDue {
		return nil
	}
	return s.askServers(ctx, false)
}

// Memory is the sum of the servers' memory limits, or 0. It asks them at most once a minute.
func (s *Store) Memory(ctx context.Context) int64 {
	s.servers.mu.Lock()
	said := s.servers.said
	age := time.Since(s.servers.asked)
	s.servers.mu.Unlock()
	if age > time.Minute {
		said, _ = s.knownServers(ctx)
	}
	return said.Memory
}

// knownServers asks the servers unless they have answered lately. If they cannot be asked, their last answer stands.
func (s *Store) knownServers(ctx context.Context) (said redisrun.Servers, recorded Meta) {
	w := &s.servers
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.asked) >= w.freshFor {
		w.mu.Unlock()
		_ = s.askServers(ctx, false)
		w.mu.Lock()
	}
	return w.said, w.recorded
}

// askServers reads what the servers say of themselves, records any evictions in the meta, and logs each risk once.
func (s *Store) askServers(ctx context.Context, hasRemovedTTLs bool) error {
	w := &s.servers
	w.mu.Lock()
	before := w.said
	w.mu.Unlock()

	var recorded Meta
	said, err := s.Redis.Servers(ctx)
	if err == nil && (said.MayEvict || before.MayEvict || said.EvictedKeys > 0 || hasRemovedTTLs) {
		policy, _, _ := strings.Cut(said.EvictingPolicy, "-")
		// Under noeviction, a count that is there at first sight is from an earlier use of the server.
		firstCountIsNew := said.MayEvict || before.MayEvict
		c := noteServersScript.Call([]string{s.Keys.Meta()}, s.Now().Unix(), said.EvictedKeys, policy, firstCountIsNew,
			strconv.FormatUint(said.Identity, 36), said.NearlyFull, hasRemovedTTLs)
		recorded, err = s.runForMeta(ctx, c)
	}
	s.noteNoTTL(&recorded)

	w.mu.Lock()
	defer w.mu.Unlock()
	w.asked = time.Now()
	if err != nil {
		w.freshFor = time.Second
		return err
	}
	w.said = said
	w.recorded = recorded
	w.freshFor = freshness(said)
	for _, risk := range risksOf(said, recorded) {
		if !w.logged[risk.Message] {
			w.logged[risk.Message] = true
			s.Log.Log(risk.level, risk.Message, zap.String("maxmemory_policy", said.EvictingPolicy))
		}
	}
	return nil
}

func (s *Store) noteNoTTL(meta *Meta) {
	if meta.noTTL {
		s.noTTL.Store(true)
	}
}

// freshness is for how long an answer can stand in for the next.
func freshness(said redisrun.Servers) time.Duration {
	switch {
	case said.NearlyFull:
		return 0
	case said.MayEvict || said.Replica:
		return time.Second
	case said.PolicyUnknown: // each refusal is a line in Redis's ACL log
		return time.Hour
	}
	return 10 * time.Second
}

// Risk is a setting of Redis that can make answers too low.
type Risk struct {
	Code, Message string
	level         zapcore.Level
}

// Risks returns the servers' risky settings. It asks them unless they have answered lately.
func (s *Store) Risks(ctx context.Context) []Risk { return risksOf(s.knownServers(ctx)) }

func risksOf(said redisrun.Servers, recorded Meta) (risks []Risk) {
	add := func(level zapcore.Level, code, message string) { risks = append(risks, Risk{code, message, level}) }
	switch {
	case said.EvictsAnyKey():
		add(zap.ErrorLevel, "evicts_history",
			"Redis may evict any of rollcall's keys, which would lose history and could undo erases: "+
				"set maxmemory-policy to noeviction or volatile-lru")
	case said.EvictingPolicy != "" && recorded.TTLsRemovedAt == 0:
		add(zap.WarnLevel, "evicts_history", "Redis may evict days until rollcall has removed their TTLs: if this lasts, grant +persist as in docs/redis.acl")
	case said.EvictingPolicy != "":
		add(zap.WarnLevel, "evicts_recent",
			"Redis may evict minutes and hours when it is full, though not days or erases: "+
				"to keep those too, set maxmemory-policy to noeviction")
	case said.PolicyUnknown:
		add(zap.WarnLevel, "policy_unknown",
			"Redis's maxmemory-policy is unknown, because INFO does not tell, "+
				"so all keys keep their TTLs and evictions cannot be noticed: "+
				"make sure it is noeviction")
	}
	if said.Replica {
		add(zap.WarnLevel, "replica", "Redis is a replica, whose data may lag: connect to the primary")
	} else if said.Fragile {
		add(zap.WarnLevel, "not_durable",
			"Redis has neither an append-only file nor a replica, "+
				"so a crash loses everything since its last snapshot: "+
				"set appendonly to yes")
	}
	return risks
}

// IsFragile reports whether Redis had neither an append-only file nor a replica when it was last asked. It does no I/O.
func (s *Store) IsFragile() bool {
	s.servers.mu.Lock()
	defer s.servers.mu.Unlock()
	return s.servers.said.Fragile
}

// writesDeniedFor is how long a user who may only read is spared the check. Each refusal goes into Redis's ACL log.
const writesDeniedFor = time.Hour

// CheckWrites returns why the servers would refuse marks now, as when they are full, or why they do not answer.
// It writes nothing: it sets a key that never exists, on the condition that it does.
func (s *Store) CheckWrites(ctx context.Context) (refusal, err error) {
	if denied := s.writesDenied.Load(); denied != nil && time.Since(*denied) < writesDeniedFor {
		return nil, nil
	}
	lanes := bitpage.Lane(0).Set()
	if s.Redis.Sharded() {
		lanes = bitpage.AllLanes
	}
	var calls []redisrun.Call
	for lane := range lanes.All() {
		calls = append(calls, redisrun.Plain("set", s.Keys.Scratch(lane, "never"), "", "xx"))
	}
	err = s.Redis.RunAll(ctx, calls)
	switch cause := redisrun.CauseOf(err); {
	case cause == redisrun.Denied: // a user who may only read says nothing about the others
		s.writesDenied.Store(new(time.Now()))
		return nil, nil
	case cause.Answered():
		return err, nil
	}
	return nil, err
}
