package rig

import (
	"regexp"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/calendar"
)

var timedKey = regexp.MustCompile(`}:(?:(plain|packed|sheet):([mhd])([0-9T]+):|(journal|erased|unpacked)$)`)

// WantTTLs checks that every key whose TTL goes by the retention has the one that a writer would
// give it now, in UTC. It returns how many there are of each kind, such as "sheet:h" or "journal".
func WantTTLs(t testing.TB, client *redis.Client, keep calendar.Keep, now time.Time) map[string]int {
	t.Helper()
	const slack = 5 * time.Minute // for Redis's clock, which goes on while the test's stands
	keys, err := client.Keys(t.Context(), "*").Result()
	if err != nil {
		t.Fatal(err)
	}
	kinds, wrong := map[string]int{}, 0
	for _, key := range keys {
		parts := timedKey.FindStringSubmatch(key)
		if parts == nil {
			continue
		}
		kind, want := parts[4], keep[calendar.Day]+48*time.Hour
		if kind == "" {
			tier := map[string]calendar.Tier{"m": calendar.Minute, "h": calendar.Hour, "d": calendar.Day}[parts[2]]
			start, err := time.Parse("20060102T1504"[:len(parts[3])], parts[3])
			if err != nil {
				t.Fatal(err)
			}
			length := [...]time.Duration{time.Minute, time.Hour, 24 * time.Hour}[tier]
			kind, want = parts[1]+":"+parts[2], start.Add(length+keep[tier]+calendar.Grace).Sub(now)
		}
		ttl := client.TTL(t.Context(), key).Val()
		// A key may have been packed meanwhile. One that had expired by the test's clock lives for another second.
		if ttl == -2 || ttl == 0 || ttl == time.Second {
			continue
		}
		kinds[kind]++
		if ttl < 0 || want < 0 || (ttl-want).Abs() > slack {
			wrong++
			if wrong <= 5 {
				t.Errorf("%s has a TTL of %v, want %v", key, ttl, want)
			}
		}
	}
	return kinds
}
