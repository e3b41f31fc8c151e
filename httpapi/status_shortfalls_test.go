package httpapi_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// healthReply is the part of the status that says what is wrong.
type healthReply struct {
	Usage        *struct{ Names int } `json:"usage"`
	Groups       []any                `json:"arrival_groups"`
	RedisTrouble string               `json:"redis_trouble"`
	Shortfalls   []struct {
		Code, Event, Message string
		From, At             time.Time
		Count                int
	} `json:"shortfalls"`

	text string
}

// awaitHealth asks until check passes, since a slow machine may miss the status's half second.
func (s *service) awaitHealth(query string, check func(healthReply) bool) (got healthReply) {
	s.t.Helper()
	redistest.Eventually(s.t, 30*time.Second, func() error {
		got = healthReply{text: s.expect(200, "GET /v1/status"+query, "").text}
		testkit.Must(s.t, json.Unmarshal([]byte(got.text), &got))
		if !check(got) {
			return fmt.Errorf("the status is %s", got.text)
		}
		return nil
	})
	return got
}

// awaitShortfalls takes each as "CODE COUNT EVENT", in any order, and checks that the reply has the newest first.
func (s *service) awaitShortfalls(want ...string) healthReply {
	s.t.Helper()
	slices.Sort(want)
	got := s.awaitHealth("", func(got healthReply) bool {
		var lines []string
		for _, shortfall := range got.Shortfalls {
			lines = append(lines, strings.TrimSpace(fmt.Sprint(shortfall.Code, " ", shortfall.Count, " ", shortfall.Event)))
		}
		slices.Sort(lines)
		return got.Usage != nil && slices.Equal(lines, want)
	})
	for i := 1; i < len(got.Shortfalls); i++ {
		if before := got.Shortfalls[i-1].At; !before.IsZero() && (got.Shortfalls[i].At.IsZero() || got.Shortfalls[i].At.After(before)) {
			s.t.Errorf("the newest is not first: %s", got.text)
		}
	}
	return got
}

func TestTheStatusListsRefusalsAndRemovalsWithTheirTimes(t *testing.T) {
	t.Parallel()
	run := func(t *testing.T, on redistest.Redis) {
		began := time.Now().Truncate(time.Minute)
		other := rig.Start(t, on.Connect(), aggregator.WithMaxEvents(2))
		s := serviceOn(t, rig.Start(t, on.Connect()))
		other.Deliver("a", "ann", "bob", "7")
		other.Deliver("b", "ann")
		s.awaitShortfalls()

		s.expect(400, "POST /v1/marks", `{"ids":[1,2],"at":"2001-01-01T00:00:00Z"}`)
		testkit.Must(t, other.In("a").Forget(t.Context(), "bob"))
		s.awaitShortfalls("not_taken 2", "erased 1 a")

		if err := other.MarkBatchSync(t.Context(), aggregator.Marks{Event: "c", IDs: []string{"1"}}); err == nil {
			t.Fatal("an event past the limit was taken")
		}
		testkit.Get(other.Count(t.Context(), aggregator.Last(time.Minute)))(t) // which records the refusal
		testkit.Must(t, other.ForgetMany(t.Context(), []string{"ann", "7"}))
		testkit.Must(t, other.DropEvent(t.Context(), "b"))
		got := s.awaitShortfalls("not_taken 2", "refused 0", "erased 3", "dropped 1 b")
		for _, shortfall := range got.Shortfalls {
			if shortfall.At.Before(began) || time.Until(shortfall.At) > time.Minute {
				t.Errorf("%s is at %v, want about now", shortfall.Code, shortfall.At)
			}
		}
		if strings.Contains(got.text, "ann") || strings.Contains(got.text, "bob") {
			t.Errorf("the status names a user: %s", got.text)
		}
	}
	redistest.Each(t, func(t *testing.T, server *redistest.Server) { run(t, server) })
	t.Run("cluster", func(t *testing.T) { run(t, redistest.Cluster(t)) })
}

func TestTheStatusCountsMoreErasesThanOneRequestReads(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	p := rig.Start(t, server.Client())
	ids := make([]string, 1200) // small IDs of one page, and so of one lane
	for i := range ids {
		ids[i] = strconv.Itoa(i)
	}
	testkit.Must(t, p.ForgetMany(t.Context(), ids))
	first := testkit.Get(p.Shortfalls(t.Context()))(t)
	if !slices.ContainsFunc(first, func(s aggregator.Shortfall) bool { return s.Code == "removed" }) {
		t.Errorf("shortfalls = %+v, want one that says that the count is not complete", first)
	}
	serviceOn(t, p).awaitShortfalls("erased 1200")
}

func TestTheStatusListsALossAndOverdueMarks(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	ns := rig.New(t, server, rig.Config{Now: time.Now()})
	p := ns.Start()
	s := serviceOn(t, p)
	p.Deliver("a", "1")
	p.MarkAll("a", "2", "3")
	s.awaitShortfalls()

	p.Hook.CutAll()
	if p.Flush(t.Context()) == nil {
		t.Fatal("the flush did not fail")
	}
	s.awaitHealth("", func(got healthReply) bool {
		return len(got.Shortfalls) == 1 && got.Shortfalls[0].Code == "pending" && got.Shortfalls[0].Count == 2
	})
	testkit.Must(t, server.Do("FLUSHALL").Err())
	p.Hook.Clear()
	testkit.Must(t, p.Flush(t.Context()))
	s.awaitShortfalls("data_lost 0")
}

// The process has no marks to deliver, so its flusher would not notice that writes are refused.
func TestTheStatusNamesWhatRedisRefuses(t *testing.T) {
	t.Parallel()
	host, port, _ := strings.Cut(redistest.Real(t).Addr, ":")
	for name, c := range map[string]struct {
		commands [][]any
		cause    string
	}{
		"NOAUTH":     {[][]any{{"CONFIG", "SET", "requirepass", "secret"}, {"CLIENT", "KILL", "TYPE", "normal"}}, "wants a password"},
		"NOPERM":     {[][]any{{"ACL", "SETUSER", "default", "-evalsha", "-eval"}}, "lacks a permission"},
		"OOM":        {[][]any{{"CONFIG", "SET", "maxmemory", "1"}}, "has reached maxmemory"},
		"READONLY":   {[][]any{{"REPLICAOF", host, port}}, "is a replica"},
		"NOREPLICAS": {[][]any{{"CONFIG", "SET", "min-replicas-to-write", "1"}}, "too few replicas"},
		"conflict":   {[][]any{{"HSET", "rollcall:{meta}:state", "zone", "Asia/Tokyo", "epoch", "another"}}, "zone"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Real(t)
			s := serviceOn(t, rig.Start(t, server.Client(), aggregator.WithZone(time.UTC)))
			s.awaitHealth("?max_age=1h", func(got healthReply) bool { return got.Usage != nil && got.RedisTrouble == "" })
			admin := server.Client().Conn()
			for _, command := range c.commands {
				testkit.Must(t, admin.Do(t.Context(), command...).Err())
			}
			s.awaitRedisTrouble(c.cause)
			testkit.Must(t, admin.Do(t.Context(), "CONFIG", "SET", "requirepass", "").Err())
			testkit.Must(t, admin.Do(t.Context(), "ACL", "SETUSER", "default", "+@all").Err())
		})
	}
}

func (s *service) awaitRedisTrouble(cause string) {
	s.t.Helper()
	s.awaitHealth("?max_age=1h", func(got healthReply) bool { return strings.Contains(got.RedisTrouble, cause) })
}

func TestTheStatusSaysThatRedisCannotSave(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	s := serviceOn(t, rig.Start(t, server.Client()))
	s.awaitShortfalls()
	folder := testkit.Get(server.Client().ConfigGet(t.Context(), "dir").Result())(t)["dir"]
	testkit.Must(t, os.Mkdir(filepath.Join(folder, "dump.rdb"), 0o700)) // which no snapshot can replace
	testkit.Must(t, server.Do("CONFIG", "SET", "save", "3600 1").Err())
	testkit.Must(t, server.Do("BGSAVE").Err())
	s.awaitRedisTrouble("cannot save to its disk")
}

func TestTheStatusSaysThatRedisIsLoading(t *testing.T) {
	t.Parallel()
	client := redistest.Real(t).Client()
	s := serviceOn(t, rig.Start(t, client))
	s.awaitShortfalls()
	redistest.Intercept(client).Set(func(commands []redis.Cmder, _ func() error) error {
		err := errors.New("LOADING Redis is loading the dataset in memory")
		for _, command := range commands {
			command.SetErr(err)
		}
		return err
	})
	s.awaitRedisTrouble("is loading its data")
}

func TestAStatusWithAMaxAgeSharesOnlyTheCostlyPart(t *testing.T) {
	t.Parallel()
	client := redistest.Real(t).Client()
	recorder := redistest.Record(client)
	p := rig.Start(t, client)
	s := serviceOn(t, p)
	p.Deliver("a", "ann", "bob")
	testkit.Get(p.TakeArrivals(t.Context(), "g", aggregator.ArrivalOptions{}))(t)
	testkit.Must(t, p.Forget(t.Context(), "bob"))
	has := func(names, shortfalls int) func(healthReply) bool {
		return func(got healthReply) bool {
			return got.Usage != nil && got.Usage.Names == names && len(got.Groups) == 1 && len(got.Shortfalls) == shortfalls
		}
	}
	s.awaitHealth("", has(1, 1))

	p.Deliver("b", "cy")
	testkit.Must(t, p.DropEvent(t.Context(), "a"))
	s.awaitHealth("?max_age=1h", has(1, 2))
	recorder.Reset()
	s.expect(200, "GET /v1/status?max_age=1h", "")
	sent := slices.DeleteFunc(recorder.Commands(), func(command string) bool { return command == "info" })
	if want := []string{"evalsha", "set"}; !slices.Equal(sent, want) {
		t.Errorf("Redis got %v, want %v", sent, want)
	}
	s.awaitHealth("", has(2, 2))
	s.expect(400, "GET /v1/status?max_age=soon", "")
}

func TestTheStatusListsTheBridgeAndStatsD(t *testing.T) {
	s := newService(t, aggregator.WithZone(time.UTC), aggregator.WithBridge("active_users:", ""))
	s.expectActive("") // which waits until the keys have been read
	s.awaitShortfalls("bridge_unmatched 0")

	status := s.getWithStatsD("/v1/status", api.StatsDCounts{
		Dropped: new(uint64(3)), Refused: map[string]uint64{"sampled": 2, "oversized": 5, "not_taken": 100},
	})
	for _, want := range []string{`"code":"statsd_dropped","count":3,`, `"code":"statsd_refused","count":7,`} {
		if !strings.Contains(status, want) {
			t.Errorf("status = %s, want %s", status, want)
		}
	}
}
