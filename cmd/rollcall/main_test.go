package main

import (
	"bufio"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func ago(d time.Duration) string { return time.Now().Add(-d).Format(time.RFC3339) }

func TestLastTwoHoursFromEitherProcess(t *testing.T) {
	redistest.Each(t, func(t *testing.T, redis *redistest.Server) {
		first, second := serve(t, "--redis", redis.URL()), serve(t, "--redis", redis.URL())
		first.expect("accepted 1", "mark", "7", "--at", ago(30*time.Minute))
		first.expect("accepted 2", "mark", "1000", "5")
		first.expect("accepted 1", "mark", "5", "--at", ago(time.Hour))
		first.expect("5 7 1000", "list", "--last", "2h")

		response, err := http.Post(first.url+"/v1/flush", "", nil)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		for _, s := range []*server{first, second} {
			s.expect("5 7 1000", "list", "--last", "2h")
			s.expect("2", "count")
		}
	})
}

func TestBridgeSharesUsersWithHandWrittenKeys(t *testing.T) {
	shanghai := time.FixedZone("", 8*60*60)
	key := func(at time.Time) string { return "active_users:" + at.In(shanghai).Format("2006-01-02T15:04:00") }

	redistest.Each(t, func(t *testing.T, redis *redistest.Server) {
		rdb := redis.Client()
		handWrite := func(id int64, age time.Duration) {
			key := key(time.Now().Add(-age))
			if err := errors.Join(rdb.SetBit(t.Context(), key, id, 1).Err(), rdb.Expire(t.Context(), key, 2*time.Hour).Err()); err != nil {
				t.Fatal(err)
			}
		}
		handWrite(7, 30*time.Minute)
		handWrite(1000, 0)
		handWrite(5, 0)
		handWrite(5, time.Hour)

		s := serve(t, "--redis", redis.URL(), "--bridge", "active_users", "--zone", "Asia/Shanghai")
		s.expect("5 7 1000", "list", "--last", "2h")

		before := time.Now()
		s.expect("accepted 1", "mark", "42", "--sync")
		mirrored := int64(0)
		// A mark's minute may lag the clock by a moment.
		for _, at := range []time.Time{before.Add(-time.Second), time.Now()} {
			mirrored |= rdb.GetBit(t.Context(), key(at), 42).Val()
		}
		if mirrored != 1 {
			t.Errorf("user 42 is not in %s", key(before))
		}

		handWrite(9, 0)
		redistest.Eventually(t, patience, func() error { return s.check("5 7 9 42 1000", "list", "--last", "2h") })
	})
}

func TestSIGTERMFinishesRequestsAndFlushes(t *testing.T) {
	redistest.Each(t, func(t *testing.T, redis *redistest.Server) {
		s := serve(t, "--redis", redis.URL())
		s.expect("accepted 1", "mark", "1")

		// "100 Continue" shows that the handler is waiting for the body.
		const body = `{"ids":[2]}`
		address := strings.TrimPrefix(s.url, "http://")
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		replies := bufio.NewReader(conn)
		exchange := func(text string, want int) {
			fmt.Fprint(conn, text)
			response, err := http.ReadResponse(replies, nil)
			if err != nil || response.StatusCode != want {
				t.Fatalf("reply = %v, %v; want %d", response, err, want)
			}
			response.Body.Close()
		}
		exchange(fmt.Sprintf("POST /v1/marks HTTP/1.1\r\nHost: %s\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", address, len(body)), 100)

		s.signal(syscall.SIGTERM)
		redistest.Eventually(t, patience, func() error {
			if late, err := net.Dial("tcp", address); err == nil {
				late.Close()
				return errors.New("still accepting connections")
			}
			return nil
		})
		exchange(body, 202)
		s.expectExit(0)
		serve(t, "--redis", redis.URL()).expect("1 2", "list")
	})
}

func TestKilledProcessLeavesItsUsersInHistory(t *testing.T) {
	redistest.Each(t, func(t *testing.T, redis *redistest.Server) {
		killed, at := serve(t, "--redis", redis.URL()), time.Now().UTC().Add(-10*time.Minute)
		killed.expect("accepted 1", "mark", "1", "--sync", "--at", at.Format(time.RFC3339))
		killed.signal(syscall.SIGKILL)

		s := serve(t, "--redis", redis.URL())
		s.expect("0", "count")
		s.expect("1", "count", "--period", at.Format(time.DateOnly))
	})
}

func TestServerStartsBeforeRedis(t *testing.T) {
	t.Parallel()
	redis := redistest.Mini(t)
	redis.Stop()
	s := serve(t, "--redis", redis.URL())
	s.expect("ok", "health")
	s.expect("accepted 1", "mark", "1")
	s.expectRefusal("redis_unavailable", "count")

	redis.Start()
	redistest.Eventually(t, patience, func() error { return s.check("1", "count") })
	s.signal(syscall.SIGTERM)
	s.expectExit(0)
	serve(t, "--redis", redis.URL()).expect("1", "list")
}

func TestUndeliveredMarksFailTheExit(t *testing.T) {
	t.Parallel()
	redis := redistest.Mini(t)
	s := serve(t, "--redis", redis.URL(), "--no-spool", "--shutdown-timeout", "1s")
	redis.Stop()
	s.expect("accepted 3", "mark", "1", "2", "3")
	s.signal(syscall.SIGTERM)
	s.expectExit(1, "3 marks")
}

func TestConflictingSettingsStopTheServer(t *testing.T) {
	t.Parallel()
	redis := redistest.Mini(t)
	serve(t, "--redis", redis.URL(), "--zone", "Asia/Shanghai").expect("accepted 1", "mark", "1", "--sync")
	launch(t, "--redis", redis.URL(), "--zone", "Europe/Paris").expectExit(1, "Asia/Shanghai", "Europe/Paris")

	redis.Stop()
	late := serve(t, "--redis", redis.URL(), "--keep-days", "30d")
	redis.Start()
	late.expectExit(1, "400d", "30d")
}

func TestAConflictThatArisesLaterStopsTheServer(t *testing.T) {
	t.Parallel()
	redis := redistest.Real(t)
	first := serve(t, "--redis", redis.URL(), "--zone", "Asia/Shanghai")
	first.expect("accepted 1", "mark", "1", "--sync")

	// Stopped, or it might record its own settings again before the other does.
	first.signal(syscall.SIGSTOP)
	if err := redis.Do("FLUSHALL").Err(); err != nil {
		t.Fatal(err)
	}
	serve(t, "--redis", redis.URL(), "--zone", "Europe/Paris").expect("accepted 1", "mark", "2", "--sync")
	first.signal(syscall.SIGCONT)
	first.expectExit(1, "Asia/Shanghai", "Europe/Paris")
}

func TestNamesAndEventsAreBounded(t *testing.T) {
	t.Parallel()
	s := serve(t, "--max-names", "1", "--max-events", "1")
	s.expect("accepted 1", "mark", "ann", "--event", "a", "--sync")
	s.expectRefusal("--max-names", "mark", "bob", "--sync")
	s.expectRefusal("--max-events", "mark", "1", "--event", "b", "--sync")
	s.expect("accepted 2", "mark", "ann", "7", "--sync")
	s.expect("7 ann", "list")
}

func TestTokenGuardsTheServerAndSecretsStayOutOfOutput(t *testing.T) {
	redis := miniredis.NewMiniRedis()
	redis.RequireAuth("s3cret-password") // before Start: miniredis reads it without its lock
	if err := redis.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(redis.Close)
	redisURL := "redis://:s3cret-password@" + redis.Addr()
	s := serve(t, "--redis", redisURL, "--token", "s3cret-token", "--mark-token", "s3cret-marks", "--log-level", "debug")
	s.expect("ok", "health")
	s.expectRefusal("unauthorized", "mark", "1")
	s.expectRefusal("unauthorized", "mark", "1", "--token", "s3cret-guess")
	s.expect("accepted 1", "mark", "2", "--sync", "--token", "s3cret-token")
	s.expect("accepted 1", "mark", "3", "--token", "s3cret-marks")
	s.expectRefusal("forbidden", "list", "--token", "s3cret-marks")
	s.expect("2 3", "list", "--token", "s3cret-token")
	s.signal(syscall.SIGTERM)
	s.expectExit(0)

	help, err := command(t, []string{"ROLLCALL_TOKEN=s3cret-token", "ROLLCALL_MARK_TOKEN=s3cret-marks", "ROLLCALL_REDIS=" + redisURL}, "serve", "--help").CombinedOutput()
	if err != nil || !strings.Contains(string(help), "ROLLCALL_TOKEN") {
		t.Errorf("help = %s, %v; want it to name the variables", help, err)
	}
	if output := s.log() + string(help); strings.Contains(output, "s3cret") {
		t.Errorf("a secret is in the output: %s", output)
	}
}

func TestVersion(t *testing.T) {
	if output, err := command(t, nil, "version").Output(); err != nil || !strings.HasPrefix(string(output), "rollcall ") {
		t.Errorf("version = %q, %v", output, err)
	}
}

func TestRealLogsGiveTheKnownAnswersAlsoAfterAKill(t *testing.T) {
	t.Parallel()
	movies, readers := redistest.SharedData(t, "movietweetings.csv"), redistest.SharedData(t, "wikipedia-readers.csv")
	known := map[string]int{
		"2013-08-31": 744, "2013-W35": 2735,
		"2013-02": 197, "2013-03": 5221, "2013-04": 5092, "2013-05": 5330,
		"2013-06": 5391, "2013-07": 5317, "2013-08": 5930, "2013-09": 624,
		"2014-01": 10_000, "all": 16_554 + 10_000,
	}
	for i, users := range []int{1061, 1122, 1122, 1010, 876, 1050, 1229, 1164, 1145, 1214, 1028, 868, 926, 1187, 1161, 1166} {
		known[fmt.Sprintf("2014-01-%02d", 7+i)] = users
	}
	run := func(t *testing.T, flags ...string) {
		check := func(s *server) {
			for period, want := range known {
				s.expect(strconv.Itoa(want), "count", "--period", period)
			}
			s.expect(usersOn(t, movies, "2013-08-31"), "list", "--period", "2013-08-31", "--limit", "100")
		}
		dir := t.TempDir()
		s := serveIn(t, dir, append(flags, "--keep-days", "10000d")...)
		s.expect("imported 100000 rows", "import", movies, "--id-column", "user_id", "--time-column", "timestamp")
		s.expect("imported 63524 rows", "import", readers, "--id-column", "uuid", "--time-column", "unix_seconds")
		check(s)
		s.kill()
		check(serveIn(t, dir, flags...))
	}
	t.Run("embedded", func(t *testing.T) { run(t) })
	t.Run("redis", func(t *testing.T) { run(t, "--redis", redistest.Real(t).URL()) })
}

// usersOn lists a UTC day's users from the file itself, in ascending order.
func usersOn(t *testing.T, path, date string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	users := map[int]bool{}
	for _, row := range strings.Fields(string(text))[1:] {
		var id int
		var seconds int64
		if _, err := fmt.Sscanf(row, "%d,%d", &id, &seconds); err != nil {
			t.Fatal(err)
		}
		if time.Unix(seconds, 0).UTC().Format(time.DateOnly) == date {
			users[id] = true
		}
	}
	var ids []string
	for _, id := range slices.Sorted(maps.Keys(users)) {
		ids = append(ids, strconv.Itoa(id))
	}
	return strings.Join(ids, " ")
}
