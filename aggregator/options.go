package aggregator

import (
	"cmp"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/bridge"
)

// Option is a setting for [New].
type Option func(*config.Config)

// WithLogger sets where trouble is reported. By default, warnings and errors go
// to standard error; zap.NewNop() silences them.
func WithLogger(log *zap.Logger) Option {
	return func(c *config.Config) { c.Log = cmp.Or(log, c.Log) }
}

// WithPrefix sets the namespace: every Redis key starts with it. It may not
// contain braces. The default is "rollcall".
func WithPrefix(prefix string) Option { return func(c *config.Config) { c.Prefix = prefix } }

// WithZone sets the IANA zone whose hours and days are counted. Without it the
// namespace's zone applies, which for a new namespace is UTC. A namespace that has
// no marks yet changes to this zone; one that has any must be in it already.
func WithZone(zone *time.Location) Option { return func(c *config.Config) { c.Zone = zone } }

// Keep is how long minute, hour and day buckets are kept. It decides how
// precisely a window's edges can be placed, and how far back it can reach.
type Keep struct {
	// Minutes is how long minute buckets are kept, and the longest window of a live view.
	Minutes time.Duration
	// Hours is how long hour buckets are kept.
	Hours time.Duration
	// Days is how long day buckets are kept, and so how far back any window can reach.
	Days time.Duration
}

// WithKeep sets the retention. For a field that is zero the namespace's
// applies, which for a new namespace is 2 hours, 8 days and 400 days.
func WithKeep(keep Keep) Option {
	return func(c *config.Config) {
		c.KeepMinutes = keep.Minutes
		c.KeepHours = keep.Hours
		c.KeepDays = keep.Days
	}
}

// WithFlushInterval sets how soon other processes see a mark, and so how much
// a crash can lose. The default is one second.
func WithFlushInterval(interval time.Duration) Option {
	return func(c *config.Config) { c.FlushInterval = interval }
}

// WithMaxBuffer bounds the heap, in bytes, of marks that are not yet
// delivered. Past it, marks get ErrBufferFull. The default is 256 MiB.
func WithMaxBuffer(bytes int64) Option { return func(c *config.Config) { c.MaxBuffer = bytes } }

// WithSpool names a folder for the marks that Redis cannot take now, so that
// they survive a restart of this process. [New] locks and reads the folder,
// and fails with ErrConflict if another process has it.
func WithSpool(dir string) Option { return func(c *config.Config) { c.SpoolDir = dir } }

// WithMaxNames bounds the dictionary of IDs that are not integers below 2^28, so that a bug cannot
// fill Redis. Unused names are reclaimed before it is reached. Past it, marks of new names are given up
// at the flush, logged and counted, and answers for that time warn "refused". The default is 10 million,
// or as many as fit in half of Redis's memory limit if that is fewer.
func WithMaxNames(names int) Option {
	return func(c *config.Config) {
		c.MaxNames = names
		c.NamesFitMemory = false
	}
}

// WithAllowEviction lets a new namespace begin on a Redis that has a memory limit and an allkeys-*
// policy, which may evict any history and undo erases. Without it, that fails with ErrConflict.
func WithAllowEviction() Option { return func(c *config.Config) { c.AllowEviction = true } }

// WithMaxEvents bounds the number of named events. Past it, marks of new
// events get ErrLimitExceeded. The default is 10,000.
func WithMaxEvents(events int) Option { return func(c *config.Config) { c.MaxEvents = events } }

// WithCacheSize bounds the heap, in bytes, of what is kept from earlier queries and flushes. The default is 64 MiB.
// IDs other than small integers may take half of it, or 8 MiB if that is more. A million UUIDs take 30 MB.
func WithCacheSize(bytes int64) Option { return func(c *config.Config) { c.CacheBytes = bytes } }

// WithBridge runs the default event beside a service that sets one bit per
// user in keys like "active_users:2026-01-02T03:04:00", so that both see each
// other's users. keyPrefix may end in its colon. timeFormat is the strftime spelling of the
// minute; "" means "%Y-%m-%dT%H:%M:%S". It needs [WithZone]. If no key matches, it logs a warning.
func WithBridge(keyPrefix, timeFormat string) Option {
	return func(c *config.Config) {
		c.Bridged = true
		c.BridgePrefix = keyPrefix
		c.BridgeFormat = cmp.Or(timeFormat, bridge.DefaultFormat)
	}
}

// checkOptions returns the first fault in the options that can be found without Redis.
func checkOptions(c config.Config) error {
	err := cmp.Or(
		checkPositive("--flush-interval", c.FlushInterval),
		checkPositive("--max-buffer", c.MaxBuffer),
		checkPositive("--max-names", c.MaxNames),
		checkPositive("--max-events", c.MaxEvents),
		checkPositive("--cache", c.CacheBytes),
	)
	if err != nil {
		return err
	}
	if c.Bridged && strings.TrimSuffix(c.BridgePrefix, ":") == "" {
		return fault.New(ErrBadRequest, "--bridge is empty: give the start of the hand-written keys, such as active_users")
	}
	return cmp.Or(checkZone(c.Zone), store.CheckPrefix(c.Prefix), c.Keep().Check())
}

func checkPositive[T ~int | ~int64](flag string, value T) error {
	if value <= 0 {
		return fault.New(ErrBadRequest, "%s is %v: use a value above zero", flag, value)
	}
	return nil
}

// checkZone makes sure that the zone's name means the same to other processes, which get the zone by that name.
func checkZone(zone *time.Location) error {
	if zone == nil {
		return nil
	}
	named, err := time.LoadLocation(zone.String())
	if err != nil || zone.String() == "Local" || zone.String() == "" {
		return fault.New(ErrBadRequest, "--zone %q is not an IANA name: use one like Europe/Berlin", zone)
	}
	now := time.Now()
	for _, at := range []time.Time{now, now.AddDate(0, 6, 0)} { // summer and winter
		given := calendar.Offset(at.In(zone))
		meant := calendar.Offset(at.In(named))
		if given != meant {
			return fault.New(ErrBadRequest,
				"--zone %q is at %s where the IANA zone of that name is at %s: get the zone from time.LoadLocation",
				zone, given, meant)
		}
	}
	return nil
}
