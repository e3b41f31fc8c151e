// Package releasetest runs the released binary, which today's code must stay
// compatible with. scripts/release.sh builds it from git history, once a machine.
package releasetest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/redistest"
)

// Binary returns the path of the released rollcall command.
func Binary(t testing.TB) string {
	t.Helper()
	redistest.Slow(t)
	return output(t, exec.Command(filepath.Join(redistest.Root(t), "scripts", "release.sh"), "binary"))
}

// Sidecar is the release's `rollcall serve`. It ends with its test.
type Sidecar struct {
	// URL has no path.
	URL string

	t   testing.TB
	cmd *exec.Cmd
	log string // a file
}

var listening = regexp.MustCompile(`"listening","address":"([^"]+)"`)

// Serve starts a sidecar on a free loopback port, and returns once it listens.
func Serve(t testing.TB, flags ...string) *Sidecar {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	s := &Sidecar{t: t, log: log.Name(), cmd: exec.CommandContext(t.Context(), Binary(t), append([]string{"serve"}, flags...)...)}
	s.cmd.Env, s.cmd.Stderr = []string{"ROLLCALL_LISTEN=127.0.0.1:0"}, log
	if err := s.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.cmd.Wait() }) // killed by now, unless it was stopped
	redistest.Eventually(t, time.Minute, func() error {
		match := listening.FindStringSubmatch(s.Logged())
		if match == nil {
			return errors.New("the release is not listening: " + s.Logged())
		}
		s.URL = "http://" + match[1]
		return nil
	})
	return s
}

// Run runs one of the release's client commands against the sidecar, and returns its output.
func (s *Sidecar) Run(args ...string) string {
	s.t.Helper()
	return output(s.t, s.client(args))
}

// Try is Run for a command that may fail. It is safe on any goroutine.
func (s *Sidecar) Try(args ...string) error {
	_, err := run(s.client(args))
	return err
}

func (s *Sidecar) client(args []string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), s.cmd.Path, args...)
	cmd.Env = []string{"ROLLCALL_SERVER=" + s.URL}
	return cmd
}

// Flush has the sidecar deliver its marks, for which the release has no command.
func (s *Sidecar) Flush() error {
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.URL+"/v1/flush", nil)
	if err != nil {
		return err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", reply.Status, body)
	}
	return err
}

// Stop sends SIGTERM, and fails the test unless every mark was delivered or spooled.
func (s *Sidecar) Stop() {
	s.t.Helper()
	if err := errors.Join(s.cmd.Process.Signal(syscall.SIGTERM), s.cmd.Wait()); err != nil {
		s.t.Fatalf("stopping the release: %v: %s", err, s.Logged())
	}
}

// AwaitExit returns how the sidecar has ended of its own accord.
func (s *Sidecar) AwaitExit() error {
	s.t.Helper()
	redistest.Eventually(s.t, time.Minute, func() error {
		if s.Try("health") == nil {
			return errors.New("the release is still serving")
		}
		return nil
	})
	return s.cmd.Wait()
}

// Logged returns the sidecar's log so far.
func (s *Sidecar) Logged() string {
	text, err := os.ReadFile(s.log)
	if err != nil {
		s.t.Fatal(err)
	}
	return string(text)
}

func output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	stdout, err := run(cmd)
	if err != nil {
		t.Fatal(err)
	}
	return stdout
}

func run(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%.200s: %w: %s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(stdout)), nil
}
