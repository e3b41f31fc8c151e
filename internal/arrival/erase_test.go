package arrival_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/arrival"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// wantInKeys checks whom the stream holds, and how many users the record has.
func (w *world) wantInKeys(c *consumer, recorded int, inStream ...string) {
	w.t.Helper()
	testkit.Must(w.t, testkit.SameUsers(w.inStream(), inStream))
	if got := testkit.Get(c.Recorded(w.t.Context(), group))(w.t); got != recorded {
		w.t.Fatalf("the record has %d users, want %d", got, recorded)
	}
}

func TestAnEraseReachesEveryArrivalAndTheUserCanArriveAgain(t *testing.T) {
	for _, event := range []string{"", "review"} {
		t.Run("from "+event, func(t *testing.T) {
			eachWorld(t, func(t *testing.T, w *world) {
				c := w.start(arrival.Settings{Event: "review"})
				w.markIn("review", 0, "1", "acked")
				c.want("1", "acked")
				w.markIn("review", 0, "2", "held", "8")
				c.take(10)
				w.markIn("review", 0, "3", "waiting", "0", "stays")
				c.take(1)

				testkit.Must(t, w.marker.In("other").Forget(t.Context(), "8", "stays"))
				erased := []string{"1", "acked", "2", "held", "3", "waiting"}
				testkit.Get(w.marker.Erase(t.Context(), event, erased))(t)
				w.wantInKeys(c, 3, "8", "0", "stays")
				w.expireLeases()
				c.want("8", "0", "stays")

				w.markIn("review", 0, erased...)
				c.want(erased...)
			})
		})
	}
}

func TestADropEmptiesTheGroupsOfItsEvent(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c := w.start(arrival.Settings{Event: "review"})
		w.markIn("review", 0, "1", "ann")
		c.take(1)
		testkit.Must(t, w.marker.DropEvent(t.Context(), "other"))
		w.wantInKeys(c, 2, "1", "ann")
		testkit.Must(t, w.marker.DropEvent(t.Context(), "review"))
		w.wantInKeys(c, 0)
		c.want()
		w.markIn("review", 0, "1", "ann")
		c.want("1", "ann")
	})
}

func TestRemovingOneEventOfAPatternLeavesTheArrivalsOfTheOthers(t *testing.T) {
	removals := map[string]func(w *world) error{
		"drop": func(w *world) error { return w.marker.DropEvent(w.t.Context(), "course:1") },
		"erase": func(w *world) error {
			return w.marker.In("course:1").Forget(w.t.Context(), "1", "ann", "2", "bob", "handled")
		},
	}
	for name, remove := range removals {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, redistest.Real(t))
			c := w.start(arrival.Settings{Event: "course:*"})
			w.markIn("course:2", 0, "handled")
			c.want("handled")
			w.markIn("course:1", 0, "1", "ann", "2", "bob", "handled")
			w.markIn("course:2", 0, "2", "bob", "3")
			c.take(2)

			testkit.Must(t, remove(w))
			w.wantInKeys(c, 4, "2", "bob", "3")
			w.expireLeases()
			c.want("2", "bob", "3")
		})
	}
}

func TestAUserWhomAFinderHasJustReadIsNotAnnouncedAfterTheirErase(t *testing.T) {
	erasers := map[string]func(w *world, id string) error{
		"this release": func(w *world, id string) error { return w.marker.Forget(w.t.Context(), id) },
		"one without groups": func(w *world, id string) error {
			return w.AdminOn(w.Client).Erase(w.t.Context(), "", nil, id)
		},
	}
	for name, erase := range erasers {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, redistest.Real(t))
			c := w.start(arrival.Settings{})
			for _, id := range []string{"77", "ann"} {
				w.mark(id, id+"2")
				c.around(id, func(_ []redis.Cmder, send func() error) error {
					testkit.Must(t, erase(w, id))
					err := send()
					if name == "this release" && slices.Contains(w.inStream(), id) {
						t.Errorf("%s is in the stream after their erase has returned", id)
					}
					return err
				})
				c.want(id + "2")
			}
			w.wantInKeys(c, 2)
		})
	}
}

// The eraser here knows nothing of groups, like a process of an earlier release, and is cut at each round trip in turn.
func TestAConsumerThatStartsLaterObeysTheEraseLog(t *testing.T) {
	redistest.Slow(t)
	for _, event := range []string{"", "review"} {
		t.Run("from "+event, func(t *testing.T) {
			w := newWorld(t, redistest.Real(t))
			first := w.start(arrival.Settings{Event: "review"})
			for trips := 0; ; trips++ {
				ids := testkit.Numbers(10*trips, 3)
				held, waiting, unseen := ids[0], ids[1], ids[2]
				w.markIn("review", 0, held, waiting)
				first.take(1)
				w.markIn("review", 0, unseen)

				client := w.Redis.Connect()
				redistest.Intercept(client).CutAfter(trips, true)
				logged := w.Client.ZCard(t.Context(), "rollcall:{i0}:erased").Val()
				err := w.AdminOn(client).Erase(t.Context(), event, nil, ids...)
				if w.Client.ZCard(t.Context(), "rollcall:{i0}:erased").Val() > logged {
					ids = nil
				}
				w.expireLeases()
				w.consumer().want(ids...)
				if err == nil {
					w.marker = w.Start()
					w.markIn("review", 0, held)
					first.want(held)
					return
				}
			}
		})
	}
}

func TestAnyProcessThatHearsOfAnEraseClearsTheGroups(t *testing.T) {
	w := newWorld(t, redistest.Real(t))
	c := w.start(arrival.Settings{})
	w.mark("1", "2")
	c.take(1)
	testkit.Must(t, w.AdminOn(w.Client).Erase(t.Context(), "", nil, "1"))
	w.mark("3") // which makes the process read the erase log
	redistest.Eventually(t, time.Minute, func() error { return testkit.SameUsers(w.inStream(), []string{"2"}) })
}

func TestAnEraseWithoutGroupsCostsOneScript(t *testing.T) {
	w := newWorld(t, redistest.Real(t))
	w.mark("1", "2")
	testkit.Must(t, w.marker.Forget(t.Context(), "1"))
	c := w.consumer()
	scripts := 0
	c.hook.Set(func(commands []redis.Cmder, send func() error) error {
		if redistest.Touches(commands, "rollcall:") {
			scripts += len(commands)
		}
		return send()
	})
	testkit.Must(t, c.RemoveErased(t.Context()))
	testkit.Must(t, c.Tidy(t.Context()))
	if keys := w.groupKeys(); scripts != 1 || len(keys) > 0 {
		t.Errorf("%d scripts, and the keys %q", scripts, keys)
	}
}

func TestBackupsHoldNoGroups(t *testing.T) {
	w := newWorld(t, redistest.Real(t))
	c := w.start(arrival.Settings{})
	w.mark("1", "ann")
	c.take(1)
	var backup bytes.Buffer
	testkit.Must(t, w.marker.Backup(t.Context(), &backup))

	restored := newWorld(t, redistest.Real(t))
	testkit.Get(restored.marker.Restore(t.Context(), bytes.NewReader(backup.Bytes())))(t)
	if keys := restored.groupKeys(); len(keys) > 0 {
		t.Errorf("the restore has made %q", keys)
	}
	restored.start(arrival.Settings{})
}

// connectWithACL returns a client whose user has the documented rules, followed by more.
func connectWithACL(t *testing.T, server *redistest.Server, more ...any) *redis.Client {
	text := testkit.Get(os.ReadFile(filepath.Join(redistest.Root(t), "docs", "redis.acl")))(t)
	var command []any
	for word := range strings.FieldsSeq(string(text)) {
		command = append(command, word)
	}
	server.Do(append(command, more...)...)
	client := redis.NewClient(&redis.Options{Addr: server.Addr, Username: "rollcall", Password: "CHANGE-ME", DisableIdentity: true})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestTheDocumentedACLIsEnough(t *testing.T) {
	server := redistest.Real(t)
	w := newWorld(t, server)
	client := connectWithACL(t, server)
	c := w.consumerOn(client)
	c.want()
	w.mark("1", "2", "ann")
	tokens := tokensOf(c.take(2))
	testkit.Must(t, c.Renew(t.Context(), group, tokens))
	testkit.Must(t, c.Release(t.Context(), group, tokens))
	testkit.Get(c.List(t.Context()))(t)
	testkit.Must(t, w.StartOn(client).Forget(t.Context(), "1"))
	w.wantInKeys(c, 2, "2", "ann")
	w.Pass(time.Hour)
	c.want("2", "ann")
	testkit.Must(t, c.Delete(t.Context(), group))
	if denied := server.Do("ACL", "LOG").Val(); len(denied.([]any)) > 0 {
		t.Errorf("Redis has denied %v", denied)
	}
}

func TestAUserWithoutStreamsLosesOnlyArrivals(t *testing.T) {
	server := redistest.Real(t)
	w := newWorld(t, server)
	client := connectWithACL(t, server, "-@stream")
	_, err := w.consumerOn(client).tryTake(1)
	testkit.WantError(t, err, fault.ErrUnavailable, "docs/redis.acl")
	if keys := w.groupKeys(); len(keys) > 0 {
		t.Errorf("the refused call has left %q", keys)
	}

	limited := w.StartOn(client)
	testkit.Must(t, limited.Forget(t.Context(), "1"))
	c := w.start(arrival.Settings{})
	w.mark("2", "3")
	c.take(2)
	testkit.Must(t, limited.Forget(t.Context(), "2"))
	limited.WantLoggedOnce("arrival groups", "docs/redis.acl")
	testkit.Get(limited.SetKeep(t.Context(), aggregator.Keep{Minutes: 3 * time.Hour}, false))(t)
	w.expireLeases()
	c.want("3")
}
