package bridge

import (
	"context"
	"fmt"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// No two zones are less than 15 minutes apart, so a wrong zone puts the other
// service's newest key at least that far behind ours, or ahead of it.
const (
	recentMinutes = 10
	// The keys from firstAhead to lastAhead minutes from now should not exist, even if clocks differ a little.
	firstAhead, lastAhead = 5, 14
)

// matcher tells whether the keys that the bridge reads are those that the other
// service writes. That a key exists proves nothing, since the bridge writes keys too.
// Only warning is safe for concurrent use.
type matcher struct {
	keys *MinuteKeys
	// newestUser is the newest minute in which a user came from elsewhere.
	newestUser int64
	// sawArrival is set once such a user has come while the bridge was watching.
	// A quiet night is then no reason to warn.
	sawArrival bool
	// keyAhead is a key of the future that existed in the minute probedIn, or "".
	keyAhead string
	probedIn int64

	warning atomic.Pointer[string]
}

// noteUsers records that a minute's key had users whom this process did not put there.
func (m *matcher) noteUsers(minute int64, justArrived bool) {
	m.newestUser = max(m.newestUser, minute)
	m.sawArrival = m.sawArrival || justArrived
}

// update renews the warning after a whole read, and logs when it begins and ends.
func (m *matcher) update(ctx context.Context, currentMinute int64) {
	if currentMinute != m.probedIn {
		m.probedIn = currentMinute
		m.keyAhead = m.findKeyAhead(ctx, currentMinute)
	}
	log := m.keys.store.Log
	currentKey := m.keys.Key(currentMinute)
	var message string
	switch {
	case m.keyAhead != "":
		message = fmt.Sprintf("the bridge's keys do not match the clock: %q exists, but this minute's key is %q, "+
			"so users are counted at the wrong time; check --zone",
			m.keyAhead, currentKey)
	case !m.sawArrival && m.newestUser < currentMinute-60*recentMinutes:
		message = fmt.Sprintf("no key matches the bridge: the other service has set no user in %q or the %d minutes before it; "+
			"unless it is idle, check --bridge, --bridge-time-format and --zone",
			currentKey, recentMinutes)
	default:
		previous := m.warning.Swap(nil)
		if previous != nil {
			log.Info("the bridge's keys match now", zap.String("current_key", currentKey))
		}
		return
	}
	message = fault.WithOptions(message)
	previous := m.warning.Swap(&message)
	if previous == nil {
		log.Warn(message)
	}
}

// findKeyAhead returns a key of the near future that exists, or "".
// It ignores errors, which the reads of the current keys report.
func (m *matcher) findKeyAhead(ctx context.Context, currentMinute int64) string {
	var keys []string
	var calls []redisrun.Call
	for minute := currentMinute + 60*firstAhead; minute <= currentMinute+60*lastAhead; minute += 60 {
		key := m.keys.Key(minute)
		if key == m.keys.Key(minute-3600) {
			continue // daylight saving repeats this hour
		}
		keys = append(keys, key)
		calls = append(calls, readScript.Call([]string{key}, 0, 0))
	}
	for i, result := range m.keys.store.Redis.Run(ctx, calls...) {
		var length int64
		var firstByte string
		if result.Scan(&length, &firstByte) == nil && length > 0 {
			return keys[i]
		}
	}
	return ""
}
