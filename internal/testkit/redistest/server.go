// Package redistest gives tests a Redis on loopback, real or embedded, and
// ways to watch what is sent to it.
package redistest

import (
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/rollcall/rollcall/internal/testkit/redisproc"
)

// The logger is an unguarded global, so it is set before any client exists.
func init() { logging.Disable() }

// Server is a Redis that belongs to one test and ends with it, after a check of the Invariants.
// Its methods fail that test on error, so call them from the test's goroutine.
type Server struct {
	// Addr is the server's host:port. It stays the same across restarts.
	Addr string
	// Mini is the embedded server, or nil for a real one.
	Mini *miniredis.Miniredis

	t       testing.TB
	process *redisproc.Process
	isOut   bool // killed, stopped or frozen
	broken  []Invariant
}

// Real starts a redis-server, without persistence unless extraArgs ask for it.
// The binary is $ROLLCALL_TEST_REDIS_SERVER, or else comes from PATH. Without
// one the test is skipped, or fails if $CI is set.
func Real(t testing.TB, extraArgs ...string) *Server {
	t.Helper()
	s := launch(t, redisproc.Start, extraArgs...)
	t.Cleanup(func() { checkAtEnd(t, s.broken, s) })
	return s
}

func launch(t testing.TB, start func(dir string, extraArgs ...string) (*redisproc.Process, error), extraArgs ...string) *Server {
	t.Helper()
	process, err := start(t.TempDir(), extraArgs...)
	if errors.Is(err, redisproc.ErrNotInstalled) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{Addr: process.Addr(), t: t, process: process}
	t.Cleanup(s.Kill)
	return s
}

// Mini starts a miniredis on loopback TCP. Its keys expire only on
// s.Mini.FastForward.
func Mini(t testing.TB) *Server {
	t.Helper()
	mini := miniredis.RunT(t)
	s := &Server{Addr: mini.Addr(), Mini: mini, t: t}
	t.Cleanup(func() { checkAtEnd(t, s.broken, s) })
	return s
}

// Each runs test twice, as the subtests "miniredis" and "redis".
func Each(t *testing.T, test func(t *testing.T, s *Server)) {
	t.Helper()
	t.Run("miniredis", func(t *testing.T) { test(t, Mini(t)) })
	t.Run("redis", func(t *testing.T) { test(t, Real(t)) })
}

// URL returns the server's address as a redis:// URL.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Client returns a new client, which is closed when the test ends. Like many
// an app's client, it ignores context deadlines.
func (s *Server) Client() *redis.Client {
	client := redis.NewClient(s.options())
	closeWith(s.t, client)
	return client
}

func (s *Server) options() *redis.Options {
	return &redis.Options{Addr: s.Addr, MaintNotificationsConfig: noNotifications()}
}

func noNotifications() *maintnotifications.Config {
	return &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
}

func closeWith(t testing.TB, client io.Closer) {
	t.Cleanup(func() { _ = client.Close() }) // the test may have closed it
}

// Do sends one command on a connection of its own, and returns the reply.
func (s *Server) Do(args ...any) *redis.Cmd {
	s.t.Helper()
	client := s.Client()
	defer client.Close()
	reply := client.Do(context.Background(), args...)
	if err := reply.Err(); err != nil && !errors.Is(err, redis.Nil) {
		s.t.Fatalf("%v on %s: %v", args, s.Addr, err)
	}
	return reply
}

// Info returns one field of a real server's INFO, or "" if it has none.
func (s *Server) Info(field string) string {
	s.t.Helper()
	return infoField(s.text("INFO", "everything"), field)
}

func infoField(info, field string) string {
	_, rest, _ := strings.Cut("\n"+info, "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

func (s *Server) text(args ...any) string {
	s.t.Helper()
	text, err := s.Do(args...).Text()
	s.must(err)
	return text
}

func (s *Server) hostPort() (host, port string) {
	host, port, _ = strings.Cut(s.Addr, ":")
	return host, port
}

// Kill ends the server as kill -9 does: what it had not persisted is gone,
// which for miniredis is everything.
func (s *Server) Kill() {
	s.t.Helper()
	s.isOut = true
	if s.Mini != nil {
		s.Mini.Close()
		s.Mini.FlushAll()
		return
	}
	s.must(s.process.Kill())
}

// Stop shuts the server down cleanly. A real server keeps its data if it was
// started with persistence; miniredis always does.
func (s *Server) Stop() {
	s.t.Helper()
	s.isOut = true
	if s.Mini != nil {
		s.Mini.Close()
		return
	}
	s.must(s.process.Stop())
}

// Freeze makes a real server hang until it is thawed or killed.
func (s *Server) Freeze() {
	s.t.Helper()
	s.isOut = true
	s.must(s.process.Freeze())
}

// Thaw ends Freeze.
func (s *Server) Thaw() {
	s.t.Helper()
	s.isOut = false
	s.must(s.process.Thaw())
}

// Start brings the server back after Kill or Stop, on the same port and folder.
func (s *Server) Start() {
	s.t.Helper()
	s.isOut = false
	if s.Mini != nil {
		s.must(s.Mini.Restart())
		return
	}
	s.must(s.process.Start())
}

// UsedMemory returns a real server's used_memory, in bytes. An empty server
// already uses about 1 MB.
func (s *Server) UsedMemory() int64 {
	s.t.Helper()
	if s.Mini != nil {
		s.t.Fatal("UsedMemory needs a real server: miniredis does not measure memory")
	}
	used, err := strconv.ParseInt(infoField(s.text("INFO", "memory"), "used_memory"), 10, 64)
	s.must(err)
	return used
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
