package aggregator_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// followsLanes returns how many lanes' journals a command asks about, if it is a reader's.
func followsLanes(command redis.Cmder) int {
	text := fmt.Sprint(command.Args())
	if strings.Contains(text, "}:receipt:") || !strings.Contains(text, "}:erasing") {
		return 0
	}
	return strings.Count(text, "}:journal")
}

func TestAWarmCountIsExactWhereverAScriptOverSeveralLanesGoes(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	for name, proxy := range map[string]func(joint redis.Cmder, send func() error) error{
		"to one server": func(_ redis.Cmder, send func() error) error { return send() },
		"nowhere": func(joint redis.Cmder, send func() error) error {
			_ = send()
			joint.SetErr(errors.New("CROSSSLOT Keys in request don't hash to the same slot"))
			return joint.Err()
		},
		"to the first lane's shard": func(joint redis.Cmder, send func() error) error {
			for i, arg := range joint.Args()[3+4:] {
				if key, isText := arg.(string); isText && strings.Contains(key, "}:") {
					joint.Args()[3+4+i] = "elsewhere:" + key
				}
			}
			return send()
		},
	} {
		t.Run(name, func(t *testing.T) {
			redistest.Each(t, func(t *testing.T, s *redistest.Server) {
				_, clock := clockAt(t, "2026-03-20T10:00:00Z")
				rdb := s.Client()
				var joints, singles atomic.Int64
				redistest.Intercept(rdb).Set(func(commands []redis.Cmder, send func() error) error {
					if i := slices.IndexFunc(commands, func(c redis.Cmder) bool { return followsLanes(c) > 1 }); i >= 0 {
						joints.Add(1)
						return proxy(commands[i], send)
					}
					singles.Add(int64(followsLanes(commands[len(commands)-1])))
					return send()
				})
				asker, other := rig.Start(t, rdb, clock), rig.Start(t, s.Client(), clock)
				for round := 1; round <= 5; round++ {
					other.MarkAll(aggregator.DefaultEvent, testkit.Spaced(round, 1_000_000, 3)...)
					testkit.Must(t, other.Flush(ctx))
					if count := testkit.Get(asker.Count(ctx, aggregator.Last(time.Minute)))(t); count.Users != 3*round || count.Warnings != nil {
						t.Fatalf("round %d: %+v, want %d users", round, count, 3*round)
					} else if round == 1 {
						singles.Store(0)
					}
				}
				if name == "nowhere" && joints.Load() != 1 {
					t.Errorf("a script over several lanes was sent %d times, want once", joints.Load())
				}
				if name == "to one server" && singles.Load() != 0 {
					t.Errorf("%d warm counts followed the lanes one by one", singles.Load())
				}
			})
		})
	}
}

func TestASetDoesNotChangeWhileCountsGoOn(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	_, clock := clockAt(t, "2026-03-20T10:00:00Z")
	asker, other, window := rig.Start(t, s.Client(), clock), rig.Start(t, s.Client(), clock), aggregator.Last(time.Minute)
	var sets []*aggregator.Set
	for round := 1; round <= 6; round++ {
		other.MarkAll(aggregator.DefaultEvent, testkit.Numbers(1000*round, 200)...)
		testkit.Must(t, other.Flush(ctx))
		if count := testkit.Get(asker.Count(ctx, window))(t); count.Users != 200*round {
			t.Fatalf("round %d: %d users", round, count.Users)
		}
		if round%2 == 0 {
			sets = append(sets, testkit.Get(asker.Active(ctx, window))(t))
		}
	}
	for i, set := range sets {
		if set.Count() != 400*(i+1) {
			t.Errorf("set %d has grown to %d users", i, set.Count())
		}
	}
}
