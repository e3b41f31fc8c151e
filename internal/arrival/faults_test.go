package arrival_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/arrival"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// lagReplica returns a failover, of the keys that match a pattern, to a replica that has copied nothing from now on.
// It needs a real server.
func (w *world) lagReplica(pattern string) (failOver func()) {
	ctx := w.t.Context()
	dumps, ttls := map[string]string{}, map[string]time.Duration{}
	for _, key := range w.Keys(pattern) {
		dumps[key] = testkit.Get(w.Client.Dump(ctx, key).Result())(w.t)
		ttls[key] = max(w.Client.TTL(ctx, key).Val(), 0)
	}
	return func() {
		pipe := w.Client.TxPipeline()
		pipe.Del(ctx, w.Keys(pattern)...)
		for key, dump := range dumps {
			pipe.Restore(ctx, key, ttls[key], dump)
		}
		testkit.Get(pipe.Exec(ctx))(w.t)
	}
}

func TestAFailoverThatLosesEntriesLosesNoArrivalAndReusesNoToken(t *testing.T) {
	w := newWorld(t, redistest.Real(t))
	c, other := w.start(arrival.Settings{}), w.consumer()
	w.mark("1")
	c.want("1")

	failOver := w.lagReplica("{arrivals}:*")
	w.mark("3", "ann")
	lost := c.take(10)
	w.Pass(15 * time.Minute)
	c.want()
	failOver()

	// Another process uses the lost batches' numbers again.
	w.markIn("active", 15*time.Minute, "2")
	other.take(10)
	c.ack(lost...)
	w.expireLeases()
	c.want("2", "3", "ann")
}

func TestAProcessNoticesThatTheRecordHasGoneBack(t *testing.T) {
	w := newWorld(t, redistest.Real(t))
	c := w.start(arrival.Settings{})
	w.mark("1")
	c.want("1")
	failOver := w.lagReplica("{arrivals}:*")
	w.mark("2")
	c.take(10)
	c.want()
	failOver()
	c.want("2")
}

// nameBeside returns a name of the same lane, which would get the other's ordinal.
func nameBeside(other string) string {
	for i := 0; ; i++ {
		if name := fmt.Sprint("neighbour", i); bitpage.NameLane(name) == bitpage.NameLane(other) {
			return name
		}
	}
}

func TestAFailoverOfTheDictionaryNeitherHidesNorRepeatsAUser(t *testing.T) {
	w := newWorld(t, redistest.Real(t))
	c := w.start(arrival.Settings{})
	early := testkit.Names("early", 1, 40)
	w.mark(early...)
	c.want(early...)

	// On a cluster, a lane can go back while the group does not.
	failOver := w.lagReplica("{" + bitpage.NameLane("ann").String() + "}:*")
	w.mark("ann")
	c.want("ann")
	w.marker.Kill()
	failOver()

	w.marker = w.Start()
	w.mark(nameBeside("ann"))
	c.want(nameBeside("ann"))
	w.mark("ann")
	c.want()
	w.consumer().want()
}

func TestScriptsThatRunTwiceOrLateLoseNothing(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c := w.consumer()
		var sent [][]any
		c.hook.Set(func(commands []redis.Cmder, send func() error) error {
			err := send()
			if !redistest.Touches(commands, "{arrivals}") {
				return err
			}
			for _, command := range commands {
				if command.Err() == nil {
					sent = append(sent, command.Args())
				}
			}
			return err
		})
		replay := func() {
			for _, args := range sent {
				testkit.Must(t, w.Client.Do(t.Context(), args...).Err())
			}
		}
		c.want()
		testkit.Must(t, c.Delete(t.Context(), group))
		c.want()
		w.mark("1", "ann")
		c.want("1", "ann")
		w.Pass(time.Minute)
		w.mark("2", "bob")
		c.take(1)
		c.hook.Clear()

		replay()
		w.mark("3")
		w.expireLeases()
		c.want("2", "bob", "3")
	})
}

func TestATakeThatIsCutAnywhereLosesNobody(t *testing.T) {
	w := newWorld(t, redistest.Real(t))
	c := w.start(arrival.Settings{})
	for trips := 0; ; trips++ {
		ids := []string{fmt.Sprint(trips), fmt.Sprint("user", trips)}
		w.Pass(time.Minute)
		w.mark(ids...)
		c.hook.CutAfter(trips, true)
		_, err := c.tryTake(10)
		c.hook.Clear()
		w.expireLeases()
		c.want(ids...)
		if err == nil {
			return
		}
	}
}

func TestAFullRedisCanStillBeDrained(t *testing.T) {
	server := redistest.Real(t)
	w := newWorld(t, server)
	c := w.start(arrival.Settings{})
	w.mark("1", "2")
	c.ack(c.take(1)...)
	w.mark("3")

	server.Do("CONFIG", "SET", "maxmemory", 1)
	taken := c.take(10)
	testkit.Must(t, testkit.SameUsers(idsOf(taken), []string{"2"}))
	c.ack(taken...)
	_, err := c.tryTake(10)
	testkit.WantError(t, err, fault.ErrUnavailable, "maxmemory")

	server.Do("CONFIG", "SET", "maxmemory", 0)
	c.want("3")
}

func TestSentinelAndCluster(t *testing.T) {
	// lose has arrivals announced between the start of a lag and a failover.
	lose := func(t *testing.T, w *world, shard *redistest.Shard, failOver func()) {
		c := w.start(arrival.Settings{})
		handled := slices.Concat(testkit.Spaced(1, 500_000, 30), testkit.UUIDs(1, 30))
		w.mark(handled...)
		c.want(handled...)
		testkit.Must(t, w.marker.Forget(t.Context(), handled[0]))

		lost := slices.Concat(testkit.Spaced(2, 500_000, 30), testkit.UUIDs(100, 30))
		w.mark(lost...)
		shard.AwaitReplica()
		shard.CutReplication()
		c.take(100)
		failOver()

		var got []string
		redistest.Eventually(t, time.Minute, func() error {
			taken, err := c.tryTake(100)
			got = append(got, idsOf(taken)...)
			return errors.Join(err, testkit.SameUsers(got, lost))
		})
	}
	t.Run("sentinel", func(t *testing.T) {
		t.Parallel()
		servers := redistest.Sentinel(t)
		lose(t, newWorld(t, servers), &servers.Shard, servers.Failover)
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		cluster := redistest.Cluster(t, redistest.WithReplicas)
		w := newWorld(t, cluster)
		shard := cluster.ShardFor(w.key("group"))
		lose(t, w, shard, func() { cluster.Failover(shard) })
	})
}
