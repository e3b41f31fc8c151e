package read_test

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// closedMinutes is a few packed pages of 120 KiB. Each has the crowd, and one odd user of its own.
type closedMinutes struct {
	*reading
	source store.Source
	// lastKey is the packed key of the last minute, which comes by GET.
	lastKey  string
	lastAt   time.Time
	lastUser uint32
	want     *roaring.Bitmap
}

func eachClosedMinutes(t *testing.T, test func(*testing.T, *closedMinutes)) {
	const count = 4
	each(t, func(t *testing.T, r *reading) {
		first := rig.Noon.Truncate(time.Hour).Add(-30 * time.Minute)
		c := &closedMinutes{reading: r, source: minutes("active", first, count), want: roaring.New()}
		var entries []buffer.Entry
		for i := range count {
			c.lastAt = first.Add(time.Duration(i) * time.Minute)
			c.lastUser = uint32(2*i + 1)
			entry := crowd(c.lastAt)
			entry.Users.Small.Add(c.lastUser)
			c.want.Or(&entry.Users.Small)
			entries = append(entries, entry)
		}
		rig.Write(t, r.Store, entries...)
		c.lastKey = r.Store.Keys.Packed(c.lastLocation())
		test(t, c)
	})
}

func (c *closedMinutes) lastLocation() store.Location {
	return store.Ref{Event: "active", Bucket: c.source.Buckets[len(c.source.Buckets)-1]}.Location()
}

func (c *closedMinutes) read() (users *roaring.Bitmap, err error) {
	err = c.query("active").Read(c.t.Context(), read.Plan{
		Sources: []store.Source{c.source}, Pages: []bitpage.Page{{}},
		Visit: func(_ bitpage.Page, _ int, parts bitpage.Parts) error {
			users = bitpage.Union(parts)
			return nil
		},
	})
	return users, err
}

func (c *closedMinutes) wantExact() {
	c.t.Helper()
	got, err := c.read()
	testkit.Must(c.t, err)
	if !got.Equals(c.want) {
		c.t.Errorf("the read is wrong about the users %v", roaring.Xor(got, c.want))
	}
}

// atFirstGet hands the first pipeline of GETs to do. The test fails if there is none.
func (c *closedMinutes) atFirstGet(do redistest.Around) {
	var once sync.Once
	c.t.Cleanup(func() { once.Do(func() { c.t.Error("no page was read by GET") }) })
	redistest.Intercept(c.Client).Set(func(commands []redis.Cmder, send func() error) error {
		isFirst := false
		if commands[0].Name() == "get" {
			once.Do(func() { isFirst = true })
		}
		if isFirst {
			return do(commands, send)
		}
		return send()
	})
}

func (c *closedMinutes) beforeFirstGet(do func()) {
	c.atFirstGet(func(_ []redis.Cmder, send func() error) error {
		do()
		return send()
	})
}

func TestLargeClosedPagesComeByGetAfterOneScript(t *testing.T) {
	eachClosedMinutes(t, func(t *testing.T, c *closedMinutes) {
		c.firstPage(nil, minutes("active", rig.Noon, 1)) // which has Redis learn the script
		pages := store.NewStoredPages(store.AppendRefs(nil, store.Ref{Event: "active"}, c.source.Buckets), store.Want{})
		recorder := redistest.Record(c.Client)
		c.Store.FetchSome(t.Context(), pages)

		got := roaring.New()
		for _, page := range pages {
			testkit.Must(t, page.Err)
			page.AddUsersTo(got)
		}
		if !got.Equals(c.want) {
			t.Errorf("the pages are wrong about the users %v", roaring.Xor(got, c.want))
		}
		// The script itself returns one page's worth.
		want := []string{"evalsha", "get", "get", "get"}
		if got := recorder.Commands(); !slices.Equal(got, want) || recorder.RoundTrips() != 2 {
			t.Errorf("sent %v in %d round trips, want %v in 2", got, recorder.RoundTrips(), want)
		}
	})
}

func TestAValueThatIsNotTheOneTheScriptFoundIsReadByScript(t *testing.T) {
	t.Run("a lagging server lacks the key", func(t *testing.T) {
		eachClosedMinutes(t, func(_ *testing.T, c *closedMinutes) {
			c.atFirstGet(func(commands []redis.Cmder, send func() error) error {
				err := send()
				commands[len(commands)-1].SetErr(redis.Nil)
				return err
			})
			c.wantExact()
		})
	})
	t.Run("it has an older value", func(t *testing.T) {
		eachClosedMinutes(t, func(_ *testing.T, c *closedMinutes) {
			c.atFirstGet(func(commands []redis.Cmder, send func() error) error {
				err := send()
				commands[len(commands)-1].(*redis.Cmd).SetVal(string(bitpage.EncodePacked(roaring.BitmapOf(0))))
				return err
			})
			c.wantExact()
		})
	})
	t.Run("a back-fill has come between", func(t *testing.T) {
		eachClosedMinutes(t, func(t *testing.T, c *closedMinutes) {
			writer := rig.NewActor(t, c.Server)
			late := crowd(c.lastAt)
			late.Users.Small.Add(99)
			c.beforeFirstGet(func() { rig.Write(t, writer.Store, late) })
			c.want.Add(99)
			c.wantExact()
			c.wantExact()
		})
	})
	t.Run("an erase has come between", func(t *testing.T) {
		eachClosedMinutes(t, func(t *testing.T, c *closedMinutes) {
			erase := rig.NewActor(t, c.Server).Eraser(strconv.Itoa(int(c.lastUser)))
			c.beforeFirstGet(func() { testkit.Must(t, erase()) })
			c.want.Remove(c.lastUser)
			c.wantExact()
			c.wantExact()
		})
	})
}

func TestAPageThatHasAPlainKeyTooIsReadByScript(t *testing.T) {
	eachClosedMinutes(t, func(t *testing.T, c *closedMinutes) {
		c.Server.Breaks(redistest.Expiring, redistest.ListedForPacking)
		testkit.Must(t, c.Server.Do("SETBIT", c.Store.Keys.Plain(c.lastLocation()), 99, 1).Err())
		c.want.Add(99)
		c.wantExact()
	})
}

func TestAValueThatIsDamagedBetweenTheScriptAndTheGetFailsTheRead(t *testing.T) {
	for name, commandsFor := range map[string]func(key string) [][]any{
		"a changed byte": func(key string) [][]any { return [][]any{{"SETRANGE", key, 5000, "x"}} },
		"another type":   func(key string) [][]any { return [][]any{{"DEL", key}, {"SADD", key, "x"}} },
	} {
		t.Run(name, func(t *testing.T) {
			eachClosedMinutes(t, func(t *testing.T, c *closedMinutes) {
				c.beforeFirstGet(func() {
					for _, command := range commandsFor(c.lastKey) {
						c.Server.Do(command...)
					}
				})
				if _, err := c.read(); redisrun.CauseOf(err) != redisrun.BadKey {
					t.Errorf("the read ended with %v, want a bad key", err)
				}
				c.Server.Do("DEL", c.lastKey)
			})
		})
	}
}

func TestAReadThatIsCutBeforeItsGetsLeavesThePagesToTheNext(t *testing.T) {
	eachClosedMinutes(t, func(t *testing.T, c *closedMinutes) {
		c.atFirstGet(func(commands []redis.Cmder, _ func() error) error { return redistest.Cut(commands) })
		if _, err := c.read(); err == nil {
			t.Fatal("the read did not fail")
		}
		c.wantExact()
		c.firstPage(nil, minutes("active", c.lastAt.Add(-time.Minute), 2))
		if c.replies.bytes > 1000 {
			t.Errorf("reading two of the pages again brought %d bytes, so they were not cached", c.replies.bytes)
		}
	})
}

func TestALoneLongReadHasTheNextPagesUnderWayDuringItsVisits(t *testing.T) {
	const count = 24 // 3 MB, where a new process's trip takes 2
	r := open(t, redistest.Real(t))
	first := rig.Noon.Add(-count * time.Minute)
	var entries []buffer.Entry
	var sources []store.Source
	for i := range count {
		at := first.Add(time.Duration(i) * time.Minute)
		entries = append(entries, crowd(at))
		sources = append(sources, minutes("active", at, 1))
	}
	rig.Write(t, r.Store, entries...)

	// getsAtFirstVisit is called in the visit of the first page that has come by GET.
	readAll := func(r *reading, getsAtFirstVisit func(pipelines *atomic.Int64)) {
		var pipelines atomic.Int64
		redistest.Intercept(r.Client).Set(func(commands []redis.Cmder, send func() error) error {
			if commands[0].Name() == "get" {
				pipelines.Add(1)
			}
			return send()
		})
		testkit.Must(t, r.query("active").Read(t.Context(), read.Plan{
			Sources: sources, Pages: []bitpage.Page{{}},
			Visit: func(_ bitpage.Page, source int, parts bitpage.Parts) error {
				if source == 1 {
					getsAtFirstVisit(&pipelines)
				}
				if got := bitpage.UnionSize(parts); got != bitpage.Bits/2 {
					t.Errorf("minute %d has %d users", source, got)
				}
				return nil
			},
		}))
	}
	readAll(open(t, r.Server), func(pipelines *atomic.Int64) {
		redistest.Eventually(t, 5*time.Second, func() error {
			if got := pipelines.Load(); got != 2 {
				return fmt.Errorf("%d pipelines of GETs have been sent, want 2", got)
			}
			return nil
		})
	})

	crowded := open(t, r.Server)
	release, _ := crowded.Store.Redis.TryReserve(crowded.Store.Redis.TripBytes())
	defer release()
	readAll(crowded, func(pipelines *atomic.Int64) {
		if got := pipelines.Load(); got != 1 {
			t.Errorf("beside another read, %d pipelines of GETs had been sent, want 1", got)
		}
	})
}
