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
	surveyScript    = redisrun.NewScript(lua("registry", "survey"))
	establishScript = redisrun.NewGrowingScript(lua("establish"))
	noteLaneScript  = redisrun.NewScript(lua("note_lane"))
)

// namespace is the part of the meta that never changes while the meta exists.
type namespace struct {
	calendar.Calendar
	epoch string
}

// survey is the meta and some of the registry at one instant.
type survey struct {
	namespace
	meta        map[string]string
	redisTime   time.Time
	namedEvents int
	eventNames  []string // only if asked for
	registry    map[string]map[bitpage.Page]days
	garbage     map[string][]string // the fields of each event that mean nothing
}

// time returns a time that the meta records, or 0.
func (s survey) time(field string) int64 {
	seconds, _ := strconv.ParseInt(s.meta[field], 10, 64)
	return seconds
}

// eraseNotice changes whenever a user has been erased.
func (s survey) eraseNotice() string { return s.meta["erase_notice"] }

// Calendar returns the namespace's zone and retention. It asks Redis only
// until it has had one answer.
func (s *Store) Calendar(ctx context.Context) (calendar.Calendar, error) {
	if known := s.known.Load(); known != nil {
		return known.Calendar, nil
	}
	found, err := s.survey(ctx, false)
	return found.Calendar, err
}

// KnownCalendar is Calendar without I/O. Until Redis has answered, it has
// only what was set.
func (s *Store) KnownCalendar() calendar.Calendar {
	if known := s.known.Load(); known != nil {
		return known.Calendar
	}
	return s.config.Wanted
}

// survey reads the meta and the given events' registry entries. It writes the
// meta if Redis has none.
func (s *Store) survey(ctx context.Context, listEvents bool, events ...string) (survey, error) {
	// Taken before the read, or a meta written meanwhile would look lost.
	known := s.known.Load()
	runs := slices.Collect(redisrun.Split(events, registryLoad))
	if len(runs) == 0 {
		runs = append(runs, nil)
	}
	calls := make([]redisrun.Call, len(runs))
	for n, some := range runs {
		calls[n] = s.registryCall(surveyScript, listEvents && n == len(runs)-1, some)
		calls[n].ReplyBytes = len(some) * registryLoad("").Bytes
	}
	found := survey{registry: make(map[string]map[bitpage.Page]days, len(events)), garbage: map[string][]string{}}
	for n, result := range s.Run(ctx, calls...) {
		var seconds int64
		hashes := make([]map[string]string, len(runs[n]))
		into := []any{&found.meta, &seconds, &found.namedEvents, &found.eventNames}
		for i := range hashes {
			into = append(into, &hashes[i])
		}
		if err := result.Scan(into...); err != nil {
			return survey{}, err
		}
		found.redisTime = time.Unix(seconds, 0)
		for i, event := range runs[n] {
			found.registry[event], found.garbage[event] = parseRegistry(hashes[i])
		}
	}
	if known != nil && found.meta["epoch"] == known.epoch && found.meta["format"] == format {
		found.namespace = *known
		return found, nil
	}
	return s.adopt(ctx, known, found)
}

// adopt agrees with Redis on a meta that this process has not seen before.
func (s *Store) adopt(ctx context.Context, known *namespace, found survey) (survey, error) {
	wanted, knownEpoch := s.config.Wanted, ""
	if known != nil {
		wanted, knownEpoch = known.Calendar, known.epoch
	}
	if found.meta["format"] == "" || known != nil {
		c := establishScript.Call([]string{s.keys.meta()}, append([]any{knownEpoch}, s.newMeta(wanted)...)...)
		if c.Args = append(c.Args, "unused:events", 1); known == nil { // or else pages may have outlived their registry
			c.Args = append(c.Args, "unused:pages:"+ident.DefaultEvent, 1)
		}
		if err := s.RunOne(ctx, c, &found.meta); err != nil {
			return survey{}, err
		}
	}
	recorded, err := s.parseMeta(found.meta)
	if err == nil {
		err = s.checkAgreement(wanted, recorded)
	}
	if err != nil {
		return survey{}, err
	}
	found.namespace = namespace{recorded, found.meta["epoch"]}
	s.known.CompareAndSwap(known, &namespace{recorded, found.epoch})
	return found, nil
}

func keepField(tier calendar.Tier) string { return "keep_" + tier.String() + "s" }

func (s *Store) newMeta(wanted calendar.Calendar) []any {
	fields := []any{"format", format, "epoch", newToken(), "created", s.config.Now().Unix(), "zone", cmp.Or(wanted.Zone, time.UTC).String()}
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
			s.config.Prefix, meta["format"], format)
	}
	if recorded.Zone, err = time.LoadLocation(meta["zone"]); err != nil {
		return recorded, fault.New(fault.ErrConflict, "prefix %q uses zone %q, which this machine does not know: install tzdata, or import time/tzdata", s.config.Prefix, meta["zone"])
	}
	for _, tier := range calendar.Tiers {
		if recorded.Keep[tier], err = calendar.ParseDuration(meta[keepField(tier)]); err != nil || recorded.Keep[tier] <= 0 {
			return recorded, s.BadKey(s.keys.meta(), fmt.Errorf("%s is %.40q", keepField(tier), meta[keepField(tier)]))
		}
	}
	if err := recorded.Keep.Check(); err != nil {
		return recorded, s.BadKey(s.keys.meta(), fmt.Errorf("%s", err.Error()))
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
		s.config.Prefix, strings.Join(conflicts, "; "))
}

// noteLane compares a lane's epoch with the one in the meta, which must have
// been read first, and records a difference. It returns the time before which
// history may be missing, or 0, even if recording it fails.
func (s *Store) noteLane(ctx context.Context, found survey, lane bitpage.Lane, epoch string) (lostAt int64, err error) {
	recorded := found.meta[laneField(lane)]
	if recorded == epoch {
		return 0, nil
	}
	// An unrecorded lane from an earlier meta has outlived its registry.
	if recorded != "" || !ownsLane(found, epoch) {
		lostAt = s.config.Now().Unix()
	}
	err = s.RunOne(ctx, noteLaneScript.Call([]string{s.keys.meta()}, laneField(lane), recorded, epoch, lostAt), &lostAt)
	return lostAt, err
}

// noteLoss records in the meta of the given epoch that history up to a time may be missing.
func (s *Store) noteLoss(ctx context.Context, epoch string, lostAt int64) error {
	return s.RunOne(ctx, noteLaneScript.Call([]string{s.keys.meta()}, "epoch", epoch, epoch, lostAt))
}

// lossOf is the time to record for a page of the bucket that cannot be read.
// It is recorded at once, since nothing would show the loss after the key is deleted.
func (s *Store) lossOf(bucket calendar.Bucket) int64 { return min(bucket.End-1, s.config.Now().Unix()) }

// ownsLane reports whether a lane was opened under this meta, whose epoch then starts the lane's.
func ownsLane(found survey, laneEpoch string) bool { return strings.HasPrefix(laneEpoch, found.epoch) }

// tokenMark ends every token, and tells it from those of the first release.
const tokenMark = "_"

func newToken() string { return strings.ToLower(rand.Text()[:13]) + tokenMark }
