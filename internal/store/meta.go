package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var (
	surveyScript    = redisrun.NewScript(Lua(luaFiles, "registry", "survey"))
	establishScript = redisrun.NewGrowingScript(Lua(luaFiles, "establish"))
	noteLaneScript  = redisrun.NewScript(Lua(luaFiles, "note_lane"))
)

// namespace is the part of the meta that never changes while the meta exists.
type namespace struct {
	calendar.Calendar
	Epoch string
}

// Survey is the meta and some of the registry at one instant.
type Survey struct {
	namespace
	Meta        map[string]string
	RedisTime   time.Time
	NamedEvents int
	EventNames  []string // only if asked for
	Registry    map[string]map[bitpage.Page]Days
	garbage     map[string][]string // the fields of each event that mean nothing
}

// Recorded returns a time that the meta records, or 0.
func (s Survey) Recorded(field string) int64 {
	seconds, _ := strconv.ParseInt(s.Meta[field], 10, 64)
	return seconds
}

// EraseNotice changes whenever a user has been erased.
func (s Survey) EraseNotice() string { return s.Meta["erase_notice"] }

// Calendar returns the namespace's zone and retention. It asks Redis only
// until it has had one answer.
func (s *Store) Calendar(ctx context.Context) (calendar.Calendar, error) {
	if known := s.known.Load(); known != nil {
		return known.Calendar, nil
	}
	found, err := s.Survey(ctx, false)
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

// Survey reads the meta and the given events' registry entries. It writes the
// meta if Redis has none.
func (s *Store) Survey(ctx context.Context, listEvents bool, events ...string) (Survey, error) {
	// Taken before the read, or a meta written meanwhile would look lost.
	known := s.known.Load()
	runs := slices.Collect(redisrun.Split(events, RegistryLoad))
	if len(runs) == 0 {
		runs = append(runs, nil)
	}
	calls := make([]redisrun.Call, len(runs))
	for n, some := range runs {
		calls[n] = s.RegistryCall(surveyScript, listEvents && n == len(runs)-1, some)
		calls[n].ReplyBytes = len(some) * RegistryLoad("").Bytes
	}
	found := Survey{Registry: make(map[string]map[bitpage.Page]Days, len(events)), garbage: map[string][]string{}}
	for n, result := range s.Run(ctx, calls...) {
		var seconds int64
		hashes := make([]map[string]string, len(runs[n]))
		into := []any{&found.Meta, &seconds, &found.NamedEvents, &found.EventNames}
		for i := range hashes {
			into = append(into, &hashes[i])
		}
		if err := result.Scan(into...); err != nil {
			return Survey{}, err
		}
		found.RedisTime = time.Unix(seconds, 0)
		for i, event := range runs[n] {
			found.Registry[event], found.garbage[event] = parseRegistry(hashes[i])
		}
	}
	if known != nil && found.Meta["epoch"] == known.Epoch && found.Meta["format"] == format {
		found.namespace = *known
		return found, nil
	}
	return s.adopt(ctx, known, found)
}

// adopt agrees with Redis on a meta that this process has not seen before.
func (s *Store) adopt(ctx context.Context, known *namespace, found Survey) (Survey, error) {
	wanted, knownEpoch := s.Wanted, ""
	if known != nil {
		wanted, knownEpoch = known.Calendar, known.Epoch
	}
	if found.Meta["format"] == "" || known != nil {
		c := establishScript.Call([]string{s.Keys.Meta()}, append([]any{knownEpoch}, s.newMeta(wanted)...)...)
		if c.Args = append(c.Args, "unused:events", 1); known == nil { // or else pages may have outlived their registry
			c.Args = append(c.Args, "unused:pages:"+ident.DefaultEvent, 1)
		}
		if err := s.RunOne(ctx, c, &found.Meta); err != nil {
			return Survey{}, err
		}
	}
	recorded, err := s.parseMeta(found.Meta)
	if err == nil {
		err = s.checkAgreement(wanted, recorded)
	}
	if err != nil {
		return Survey{}, err
	}
	found.namespace = namespace{recorded, found.Meta["epoch"]}
	s.known.CompareAndSwap(known, &namespace{recorded, found.Epoch})
	return found, nil
}

func keepField(tier calendar.Tier) string { return "keep_" + tier.String() + "s" }

func (s *Store) newMeta(wanted calendar.Calendar) []any {
	fields := []any{"format", format, "epoch", NewToken(), "created", s.Now().Unix(), "zone", cmp.Or(wanted.Zone, time.UTC).String()}
	keep := wanted.Keep
	for _, tier := range calendar.Tiers {
		if keep[tier] == 0 {
			// A default gives way to the tiers that were set around it.
			keep[tier] = calendar.DefaultKeep[tier]
			for _, other := range calendar.Tiers {
				if set := wanted.Keep[other]; set != 0 && (other < tier) == (set > keep[tier]) {
					keep[tier] = set
				}
			}
		}
		fields = append(fields, keepField(tier), calendar.FormatDuration(keep[tier]))
	}
	return fields
}

func (s *Store) parseMeta(meta map[string]string) (recorded calendar.Calendar, err error) {
	if meta["format"] != format {
		return recorded, fault.New(fault.ErrConflict, "prefix %q holds storage format %.20q, but this version knows format %q: upgrade rollcall, or use another --prefix",
			s.Prefix, meta["format"], format)
	}
	if recorded.Zone, err = time.LoadLocation(meta["zone"]); err != nil {
		return recorded, fault.New(fault.ErrConflict, "prefix %q uses zone %q, which this machine does not know: install tzdata, or import time/tzdata", s.Prefix, meta["zone"])
	}
	for _, tier := range calendar.Tiers {
		if recorded.Keep[tier], err = calendar.ParseDuration(meta[keepField(tier)]); err != nil || recorded.Keep[tier] <= 0 {
			return recorded, s.BadKey(s.Keys.Meta(), fmt.Errorf("%s is %.40q", keepField(tier), meta[keepField(tier)]))
		}
	}
	if err := recorded.Keep.Check(); err != nil {
		return recorded, s.BadKey(s.Keys.Meta(), fmt.Errorf("%s", err.Error()))
	}
	return recorded, nil
}

func (s *Store) checkAgreement(wanted, recorded calendar.Calendar) error {
	var conflicts []string
	if wanted.Zone != nil && wanted.Zone.String() != recorded.Zone.String() {
		conflicts = append(conflicts, fmt.Sprintf("--zone is %s but %s is recorded", wanted.Zone, recorded.Zone))
	}
	for _, tier := range calendar.Tiers {
		if keep := wanted.Keep[tier]; keep != 0 && keep != recorded.Keep[tier] {
			conflicts = append(conflicts, fmt.Sprintf("%s is %s but %s is recorded",
				tier.Flag(), calendar.FormatDuration(keep), calendar.FormatDuration(recorded.Keep[tier])))
		}
	}
	if len(conflicts) == 0 {
		return nil
	}
	return fault.New(fault.ErrConflict, "prefix %q: %s: leave the setting unset to adopt the recorded one, or use another --prefix",
		s.Prefix, strings.Join(conflicts, "; "))
}

// NoteLane compares a lane's epoch with the one in the meta, which must have
// been read first, and records a difference. It returns the time before which
// history may be missing, or 0, even if recording it fails.
func (s *Store) NoteLane(ctx context.Context, found Survey, lane bitpage.Lane, epoch string) (lostAt int64, err error) {
	recorded := found.Meta[LaneField(lane)]
	if recorded == epoch {
		return 0, nil
	}
	// An unrecorded lane from an earlier meta has outlived its registry.
	if recorded != "" || !OwnsLane(found, epoch) {
		lostAt = s.Now().Unix()
	}
	err = s.RunOne(ctx, s.NoteLaneCall(LaneField(lane), recorded, epoch, lostAt), &lostAt)
	return lostAt, err
}

// NoteLaneCall sets a field of the meta if it still has the value that was seen, and records a loss unless lostAt is 0.
func (s *Store) NoteLaneCall(field, seen, value string, lostAt int64) redisrun.Call {
	return noteLaneScript.Call([]string{s.Keys.Meta()}, field, seen, value, lostAt)
}

// NoteLoss records in the meta of the given epoch that history up to a time may be missing.
func (s *Store) NoteLoss(ctx context.Context, epoch string, lostAt int64) error {
	return s.RunOne(ctx, s.NoteLaneCall("epoch", epoch, epoch, lostAt))
}

// LossOf is the time to record for a page of the bucket that cannot be read.
// It is recorded at once, since nothing would show the loss after the key is deleted.
func (s *Store) LossOf(bucket calendar.Bucket) int64 { return min(bucket.End-1, s.Now().Unix()) }

// OwnsLane reports whether a lane was opened under this meta, whose epoch then starts the lane's.
func OwnsLane(found Survey, laneEpoch string) bool { return strings.HasPrefix(laneEpoch, found.Epoch) }

// tokenMark ends every token, and tells it from those of the first release.
const tokenMark = "_"

// NewToken returns a text that no other process has.
func NewToken() string { return strings.ToLower(rand.Text()[:13]) + tokenMark }

// Doubts is why what was read from Redis may not be the truth.
type Doubts struct {
	// LostAt is the time before which history may be missing, or 0.
	LostAt int64
	// EvictedAt is a time after the latest eviction of any key, or 0.
	EvictedAt int64
	// Replica is set if the server is a replica that takes writes.
	Replica bool
}
