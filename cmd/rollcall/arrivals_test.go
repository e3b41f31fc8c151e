package main

import (
	"bufio"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// awaitStatus waits for rollcall status to have some words.
func (s *server) awaitStatus(words string) {
	s.t.Helper()
	redistest.Eventually(s.t, patience, func() error {
		status, err := s.client("status")
		if err == nil && !strings.Contains(status, words) {
			return errors.New("the status is " + status)
		}
		return err
	})
}

func TestArrivalsEndsCleanlyOnASignalOrAClosedPipe(t *testing.T) {
	t.Parallel()
	s := serve(t, "--flush-interval", "100ms")
	for group, wantBacklog := range map[string]string{"signal": "0 0", "pipe": "0 1"} {
		follower := command(t, []string{"ROLLCALL_SERVER=" + s.url}, "arrivals", group, "--event", group)
		output := testkit.Get(follower.StdoutPipe())(t)
		var stderr strings.Builder
		follower.Stderr = &stderr
		testkit.Must(t, follower.Start())
		defer time.AfterFunc(patience, func() { _ = follower.Process.Kill() }).Stop()
		settings := group + " " + group + " 30m 1m "
		s.awaitStatus(settings)

		s.expect("accepted 1", "mark", "ann lee", "--event", group)
		if line, err := bufio.NewReader(output).ReadString('\n'); !strings.HasSuffix(line, ":00Z ann lee\n") {
			t.Fatalf("arrivals printed %q, %v", line, err)
		}
		if group == "signal" {
			testkit.Must(t, follower.Process.Signal(syscall.SIGTERM))
		} else {
			testkit.Must(t, output.Close())
			s.expect("accepted 1", "mark", "unprinted", "--event", group)
		}
		if err := follower.Wait(); err != nil || stderr.Len() > 0 {
			t.Errorf("after the %s: %v, and the errors %q", group, err, &stderr)
		}
		s.awaitStatus(settings + wantBacklog)
	}
}

func TestARestartOfTheEmbeddedStoreKeepsTheMarksButNoGroup(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := serveIn(t, dir)
	s.expect("", "arrivals", "curves", "--gap", "20m", "--wait", "0s")
	s.expect("accepted 1", "mark", "before", "--sync")
	s.signal(syscall.SIGTERM)
	s.expectExit(0)

	s = serveIn(t, dir, "--flush-interval", "100ms")
	s.expect("before", "list")
	if status, err := s.client("status"); err != nil || strings.Contains(status, "curves") {
		t.Errorf("the status is %q, %v; want no group", status, err)
	}
	s.expect("", "arrivals", "curves", "--gap", "20m", "--wait", "0s")
	s.expect("accepted 2", "mark", "before", "after", "--sync")
	printed, err := s.client("arrivals", "curves", "--wait", "1s")
	if _, ids, _ := strings.Cut(printed, " "); ids != "after" || err != nil {
		t.Errorf("arrivals printed %q, %v; want only the user who has come since", printed, err)
	}
}

func TestArrivalsCarriesOnThroughRestartsOfTheServer(t *testing.T) {
	t.Parallel()
	for _, store := range []string{"embedded", "Redis"} {
		t.Run(store, func(t *testing.T) {
			// No other test can take a socket's path between two servers, as it could a port.
			dir, address := t.TempDir(), "unix://"+filepath.Join(socketFolder(t), "http.sock")
			flags := []string{"--listen", address, "--flush-interval", "100ms"}
			if store == "Redis" {
				flags = append(flags, "--redis", redistest.Real(t).URL())
			}
			start := func() *server {
				s := serveIn(t, dir, flags...)
				s.url = address
				return s
			}
			s := start()
			follower := command(t, []string{"ROLLCALL_SERVER=" + address}, "arrivals", "curves", "--gap", "20m")
			output := bufio.NewReader(testkit.Get(follower.StdoutPipe())(t))
			warnings := bufio.NewReader(testkit.Get(follower.StderrPipe())(t))
			testkit.Must(t, follower.Start())
			defer time.AfterFunc(2*patience, func() { _ = follower.Process.Kill() }).Stop()

			// The embedded store loses the group, which the follower must then create again with its gap.
			const settled = "curves active 20m 1m 0 0"
			arrive := func(id string) {
				t.Helper()
				s.awaitStatus(settled)
				s.expect("accepted 1", "mark", id, "--sync")
				if line, err := output.ReadString('\n'); !strings.HasSuffix(line, ":00Z "+id+"\n") {
					t.Fatalf("arrivals printed %q, %v; want %s", line, err, id)
				}
				s.awaitStatus(settled)
			}
			arrive("first")
			for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
				s.signal(signal)
				<-s.exited
				if line, err := warnings.ReadString('\n'); !strings.HasSuffix(line, "trying again\n") {
					t.Fatalf("without a server, arrivals reported %q, %v", line, err)
				}
				s = start()
				arrive("after the server was " + signal.String())
			}

			testkit.Must(t, follower.Process.Signal(syscall.SIGTERM))
			rest := testkit.Get(io.ReadAll(output))(t)
			if err := follower.Wait(); err != nil || len(rest) > 0 {
				t.Errorf("arrivals ended with %v, and also printed %q", err, rest)
			}
		})
	}
}

func TestArrivalsNeedTheFullToken(t *testing.T) {
	t.Parallel()
	s := serve(t, "--token", "full", "--mark-token", "marks", "--read-token", "reads")
	for _, action := range []string{"--wait=0s", "--delete"} {
		s.expectRefusal("unauthorized", "arrivals", "curves", action)
		s.expectRefusal("forbidden", "arrivals", "curves", action, "--token", "marks")
		s.expectRefusal("forbidden", "arrivals", "curves", action, "--token", "reads")
	}
	s.expect("", "arrivals", "curves", "--wait=0s", "--token", "full")
	s.expect("deleted curves", "arrivals", "curves", "--delete", "--token", "full")
}
