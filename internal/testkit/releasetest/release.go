// Package releasetest checks today's code against the releases. It loads what each
// of them stored from testdata, and runs the last one's binary side by side with
// today's code. scripts/release.sh builds that from git history, once a machine.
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

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// Binary returns the path of the last release's rollcall command.
func Binary(t testing.TB) string {
	t.Helper()
	return BinaryOf(t, "")
}

// BinaryOf returns the path of a commit's rollcall command, or for "" the last release's.
func BinaryOf(t testing.TB, commit string) string {
	t.Helper()
	redistest.Slow(t)
	return output(t, exec.Command(filepath.Join(redistest.Root(t), "scripts", "release.sh"), "binary", commit))
}

// Sidecar is a running `rollcall serve`. It ends with its test.
type Sidecar struct {
	// URL has no path.
	URL string

	t   testing.TB
	cmd *exec.Cmd
	log string // a file
}

var listening = regexp.MustCompile(`"listening","address":"([^"]+)"`)

// Serve starts the last release's sidecar on a free loopback port, and returns once it listens.
func Serve(t testing.TB, flags ...string) *Sidecar {
	t.Helper()
	return ServeBinary(t, Binary(t), flags...)
}

// ServeBinary is Serve for any rollcall command.
func ServeBinary(t testing.TB, binary string, flags ...string) *Sidecar {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	s := &Sidecar{t: t, log: log.Name(), cmd: exec.CommandContext(t.Context(), binary, append([]string{"serve"}, flags...)...)}
	s.cmd.Dir, s.cmd.Env, s.cmd.Stderr = t.TempDir(), []string{"ROLLCALL_LISTEN=127.0.0.1:0"}, log
	if err := s.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.cmd.Wait() }) // killed by now, unless it was stopped
	redistest.Eventually(t, time.Minute, func() error {
		match := listening.FindStringSubmatch(s.Logged())
		if match == nil {
			return errors.New("the sidecar is not listening: " + s.Logged())
		}
		s.URL = "http://" + match[1]
		return nil
	})
	return s
}

// Run runs one of the sidecar's own client commands against it, and returns the output.
func (s *Sidecar) Run(args ...string) string {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), s.cmd.Path, args...)
	cmd.Env = []string{"ROLLCALL_SERVER=" + s.URL}
	return output(s.t, cmd)
}

// Flush has the sidecar deliver its marks, for which there is no command.
func (s *Sidecar) Flush() error {
	_, err := s.Request(http.MethodPost, "/v1/flush", nil)
	return err
}

// Request returns the body of a route's reply, or an error unless the status is one of success.
// It is safe on any goroutine.
func (s *Sidecar) Request(method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if reply.StatusCode/100 != 2 {
		return nil, fmt.Errorf("%s: %s: %s", path, reply.Status, text)
	}
	return text, err
}

// Stop sends SIGTERM, and fails the test unless every mark was delivered or spooled.
func (s *Sidecar) Stop() {
	s.t.Helper()
	if err := errors.Join(s.cmd.Process.Signal(syscall.SIGTERM), s.cmd.Wait()); err != nil {
		s.t.Fatalf("stopping the sidecar: %v: %s", err, s.Logged())
	}
}

// Kill ends the sidecar as kill -9 does.
func (s *Sidecar) Kill() {
	s.t.Helper()
	if err := s.cmd.Process.Kill(); err != nil {
		s.t.Fatal(err)
	}
	_ = s.cmd.Wait() // which reports the signal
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
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%.200s: %v: %s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}
