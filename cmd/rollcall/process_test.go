package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

const patience = time.Minute

var binary string

func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		os.Exit(m.Run()) // which skips whatever needs the binary
	}
	os.Exit(buildAndRun(m))
}

func buildAndRun(m *testing.M) int {
	folder, err := os.MkdirTemp("", "rollcall")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(folder)
	binary = filepath.Join(folder, "rollcall")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", binary, ".").CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "go build: %v\n%s", err, output)
		return 1
	}
	return m.Run()
}

// command ends with the test, and inherits none of the developer's ROLLCALL_ variables.
func command(t *testing.T, env []string, args ...string) *exec.Cmd {
	redistest.Slow(t)
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Env = append([]string{"TZ=America/Los_Angeles"}, env...)
	return cmd
}

// server is a `rollcall serve` process that never flushes by the clock.
type server struct {
	t       *testing.T
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
	url     string
}

// launch gives the server a working directory of its own, and so a default data folder of its own.
func launch(t *testing.T, args ...string) *server {
	t.Helper()
	return launchIn(t, t.TempDir(), args...)
}

func launchIn(t *testing.T, dir string, args ...string) *server {
	t.Helper()
	s := &server{t: t, logPath: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(s.logPath)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	s.cmd = command(t, []string{"ROLLCALL_LISTEN=127.0.0.1:0", "ROLLCALL_FLUSH_INTERVAL=1h"}, append([]string{"serve"}, args...)...)
	s.cmd.Dir, s.cmd.Stdout, s.cmd.Stderr = dir, log, log
	if err := s.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(s.exited)
		_ = s.cmd.Wait() // expectExit reads the code
	}()
	t.Cleanup(func() { <-s.exited })
	return s
}

var listening = regexp.MustCompile(`"listening","address":"([^"]+)"`)

func serve(t *testing.T, args ...string) *server {
	t.Helper()
	return serveIn(t, t.TempDir(), args...)
}

func serveIn(t *testing.T, dir string, args ...string) *server {
	t.Helper()
	s := launchIn(t, dir, args...)
	redistest.Eventually(t, patience, func() error {
		match := listening.FindStringSubmatch(s.log())
		if match == nil {
			return errors.New("not listening; log: " + s.log())
		}
		s.url = "http://" + match[1]
		return nil
	})
	return s
}

func (s *server) log() string {
	text, err := os.ReadFile(s.logPath)
	if err != nil {
		s.t.Fatal(err)
	}
	return string(text)
}

func (s *server) signal(signal syscall.Signal) {
	s.t.Helper()
	if err := s.cmd.Process.Signal(signal); err != nil {
		s.t.Fatal(err)
	}
}

func (s *server) expectExit(code int, mentions ...string) {
	s.t.Helper()
	select {
	case <-s.exited:
	case <-time.After(patience):
		s.t.Fatalf("still running; log: %s", s.log())
	}
	if got := s.cmd.ProcessState.ExitCode(); got != code {
		s.t.Errorf("exit code = %d, want %d; log: %s", got, code, s.log())
	}
	for _, mention := range mentions {
		if !strings.Contains(s.log(), mention) {
			s.t.Errorf("log lacks %q: %s", mention, s.log())
		}
	}
}

// client runs a client command against the server, and returns its output on one line.
func (s *server) client(args ...string) (string, error) {
	cmd := command(s.t, []string{"ROLLCALL_SERVER=" + s.url}, args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("rollcall %q: %w: %s", args, err, &stderr)
	}
	return strings.Join(strings.Fields(string(stdout)), " "), nil
}

func (s *server) check(want string, args ...string) error {
	got, err := s.client(args...)
	if err == nil && got != want {
		return fmt.Errorf("rollcall %q = %.200q, want %.200q", args, got, want)
	}
	return err
}

func (s *server) expect(want string, args ...string) {
	s.t.Helper()
	if err := s.check(want, args...); err != nil {
		s.t.Fatalf("%v\nlog: %s", err, s.log())
	}
}

func (s *server) expectRefusal(code string, args ...string) {
	s.t.Helper()
	if got, err := s.client(args...); err == nil || !strings.Contains(err.Error(), code) {
		s.t.Errorf("rollcall %q = %q, %v; want %s", args, got, err, code)
	}
}
