package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// call takes a route such as "GET /readyz". It fails the test on a 503 that lacks Retry-After.
func (s *server) call(route, body string) (status int, reply string) {
	s.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	if err != nil {
		s.t.Error(err)
		return 0, ""
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Error(err)
		return 0, ""
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusServiceUnavailable && response.Header.Get("Retry-After") == "" {
		s.t.Errorf("the 503 of %s lacks Retry-After", route)
	}
	text, _ := io.ReadAll(response.Body) // a cut reply fails the caller's check
	return response.StatusCode, string(text)
}

func (s *server) await(want string, args ...string) {
	s.t.Helper()
	redistest.Eventually(s.t, patience, func() error { return s.check(want, args...) })
}

func TestSpoolCarriesMarksOverSIGTERM(t *testing.T) {
	t.Parallel()
	redis := redistest.Real(t)
	redis.Kill()
	args := []string{"--redis", redis.URL(), "--spool", t.TempDir(), "--shutdown-timeout", "2s"}
	s := serve(t, args...)
	s.expect("accepted 2", "mark", "1", "u-2")
	s.expect("accepted 1", "mark", "3", "--at", ago(time.Hour))
	launch(t, args...).expectExit(1, "another process")
	s.signal(syscall.SIGTERM)
	s.expectExit(0, "stopped with marks in the spool")

	redis.Start()
	s = serve(t, args...)
	s.await("1 3 u-2", "list", "--last", "2h")
	s.signal(syscall.SIGTERM)
	s.expectExit(0, "no marks pending")
	other := serve(t, "--redis", redis.URL())
	other.expect("1 3 u-2", "list", "--last", "2h")
	other.expect("1 u-2", "list")
}

// spoolAndStop leaves marks in the default spool of a working directory. Redis must be down.
func spoolAndStop(t *testing.T, dir string, ids []string, flags ...string) {
	t.Helper()
	s := serveIn(t, dir, append(flags, "--shutdown-timeout", "1s")...)
	s.output("", append([]string{"mark"}, ids...)...)
	s.signal(syscall.SIGTERM)
	s.expectExit(0, "stopped with marks in the spool")
}

func TestWithoutFlagsMarksAreSpooledForTheirOwnRedisAndPrefix(t *testing.T) {
	t.Parallel()
	redis, dir := redistest.Real(t), t.TempDir()
	s := serveIn(t, dir, "--redis", redis.URL())
	s.expectStore("redis")
	s.expect("accepted 1", "mark", "1", "--sync")
	s.stop()
	expectEmptyFolder(t, dir)

	redis.Kill()
	spoolAndStop(t, dir, []string{"2", "ann"}, "--redis", "redis://user:old-password@"+redis.Addr)
	spoolAndStop(t, dir, []string{"3"}, "--redis", redis.URL(), "--prefix", "other")
	redis.Start()
	s = serveIn(t, dir, "--redis", redis.URL())
	s.expect("accepted 1", "mark", "1", "--sync")
	serve(t, "--redis", redis.URL()).expect("1 2 ann", "list")
	s.signal(syscall.SIGTERM)
	s.expectExit(0, "no marks pending", "spooled for another Redis address or prefix")
	serveIn(t, dir, "--redis", redis.URL(), "--prefix", "other").expect("3", "list")
}

func TestARunningServerDeliversTheSpoolOfADeadOneExceptForTheErased(t *testing.T) {
	t.Parallel()
	redis, dir := redistest.Real(t, "--requirepass", "right"), t.TempDir()
	redis.Breaks(redistest.Invariants...) // it cannot be read without the password
	url := "redis://:right@" + redis.Addr
	cutOff := serveIn(t, dir, "--redis", "redis://:wrong@"+redis.Addr)
	cutOff.expectRefusal("redis_unavailable", "mark", "1", "2", "ann", "erased-user", "--sync")
	cutOff.expectRefusal("redis_unavailable", "mark", "3", "--event", "dropped", "--sync")

	// Both erases are old news to the running server by the time it gets the marks.
	serve(t, "--redis", url).output("", "forget", "2")
	running := serveIn(t, dir, "--redis", url)
	running.output("", "forget", "erased-user")
	running.output("", "drop-event", "dropped")
	running.expect("accepted 1", "mark", "4", "--sync")
	running.expect("4", "list", "--event", "*")

	cutOff.kill()
	running.await("1 4 ann", "list", "--event", "*")
	redistest.Eventually(t, patience, func() error {
		if files, _ := filepath.Glob(filepath.Join(dir, "rollcall-data/spool/*/*/*.spool")); len(files) > 0 {
			return fmt.Errorf("%v are left", files)
		}
		return nil
	})
	serve(t, "--redis", url).expect("1 4 ann", "list", "--event", "*")
}

func TestSpoolKeepsFlushedMarksOverAKill(t *testing.T) {
	t.Parallel()
	redis, folder := redistest.Real(t), t.TempDir()
	redis.Kill()
	args := []string{"--redis", redis.URL(), "--spool", folder, "--flush-interval", "100ms"}
	s := serve(t, args...)
	var before []string
	for _, id := range []string{"1", "u-2", "3"} {
		s.expect("accepted 1", "mark", id)
		redistest.Eventually(t, patience, func() error {
			files, err := filepath.Glob(filepath.Join(folder, "*.spool"))
			if err != nil || slices.Equal(files, before) {
				return errors.Join(errors.New("no flush has written to the spool"), err)
			}
			before = files
			return nil
		})
	}
	s.signal(syscall.SIGKILL)
	s.expectExit(-1)

	redis.Start()
	serve(t, args...)
	serve(t, "--redis", redis.URL()).await("1 3 u-2", "list")
}

func TestFullBufferRefusesMarksUntilRedisIsBack(t *testing.T) {
	t.Parallel()
	redis := redistest.Real(t)
	redis.Kill()
	s := serve(t, "--redis", redis.URL(), "--max-buffer", "1MiB", "--flush-interval", "100ms")
	accepted := 0
	status, reply := http.StatusAccepted, ""
	for status == http.StatusAccepted && accepted < 1_000_000 {
		ids := make([]string, 100)
		for i := range ids {
			ids[i] = fmt.Sprintf(`"user-%d"`, accepted+i)
		}
		status, reply = s.call("POST /v1/marks", `{"ids":[`+strings.Join(ids, ",")+`]}`)
		if status == http.StatusAccepted {
			accepted += len(ids)
		}
	}
	if status != 503 || !strings.Contains(reply, "buffer_full") {
		t.Fatalf("after %d marks: %d %s, want 503 buffer_full", accepted, status, reply)
	}
	if status, reply := s.call("GET /readyz", ""); status != 503 {
		t.Errorf("readyz = %d %s, want 503", status, reply)
	}
	s.expect("ok", "health")

	redis.Start()
	redistest.Eventually(t, patience, func() error {
		if status, reply := s.call("GET /readyz", ""); status != 200 {
			return errors.New(reply)
		}
		return nil
	})
	serve(t, "--redis", redis.URL()).await(strconv.Itoa(accepted), "count")
}

func TestHungRedisFailsQueries(t *testing.T) {
	t.Parallel()
	redis := redistest.Real(t)
	redis.Breaks(redistest.Invariants...) // it is still paused when the test ends
	s := serve(t, "--redis", redis.URL())
	s.expect("accepted 1", "mark", "1", "--sync")
	if err := redis.Do("CLIENT", "PAUSE", 60_000).Err(); err != nil {
		t.Fatal(err)
	}
	s.expect("accepted 1", "mark", "2")
	var clients sync.WaitGroup
	for route, body := range map[string]string{
		"GET /v1/active/count": "", "GET /v1/active?period=today": "", "POST /v1/active/check": `{"ids":[1]}`,
		"POST /v1/flush": "", "POST /v1/marks/3?sync=true": "",
	} {
		clients.Go(func() {
			if status, reply := s.call(route, body); status != 503 || !strings.Contains(reply, "redis_unavailable") {
				t.Errorf("%s = %d %s, want 503 redis_unavailable", route, status, reply)
			}
		})
	}
	clients.Wait()
}
