package httpapi_test

import (
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestAnIdleStreamOutlivesTheServersTimeLimits(t *testing.T) {
	redistest.Slow(t)
	onBothProtocols(t, func(t *testing.T, s *site) {
		f := s.follow("")
		f.next("snapshot")
		for began := time.Now(); time.Since(began) < 2*s.server.IdleTimeout; {
			before := time.Now()
			if e, err := f.read(); e.name != "" || err != nil || time.Since(before) != 15*time.Second {
				t.Fatalf("after %v of silence: %+v, %v; want a comment after 15s", time.Since(before), e, err)
			}
		}
		s.peer.markAll("active", "7")
		f.next("change")
	})
}

func TestShutdownEndsStreamsCleanly(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, s *site) {
		ended := make(chan error)
		for _, query := range []string{"", "", "event=review"} {
			f := s.follow(query)
			go func() {
				_, err := f.drain()
				ended <- err
			}()
		}
		time.Sleep(2 * s.server.WriteTimeout)
		s.expectShutdownWithin(2 * time.Second) // HTTP/2 waits a second for the client to hang up
		for range 3 {
			if err := <-ended; !errors.Is(err, io.EOF) {
				t.Errorf("a stream ended with %v, want the reply's proper end", err)
			}
		}
	})
}

func (s *site) expectShutdownWithin(limit time.Duration) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), limit)
	defer cancel()
	if err := s.server.Shutdown(ctx); err != nil {
		s.t.Errorf("shutdown: %v", err)
	}
}

func TestClosingTheAggregatorEndsStreams(t *testing.T) {
	onSite(t, redistest.Mini(t), http1, func(t *testing.T, s *site) {
		f := s.follow("")
		if err := s.agg.Close(t.Context()); err != nil {
			t.Fatal(err)
		}
		if last, err := f.drain(); !errors.Is(err, io.EOF) || !strings.Contains(last.data, "shutting_down") {
			t.Errorf("the stream ended with %q and %v", last.data, err)
		}
		s.send("GET /v1/active/changes", "").expectRefusal(t, 503, "shutting_down", "")
	})
}

// stall returns a client that reads nothing of a snapshot which no buffer can hold.
func (s *site) stall() *follower {
	s.markAll("active", testkit.Numbers(0, 30_000)...)
	return s.follow("")
}

func TestAStalledClientIsDroppedAndHoldsUpNoOther(t *testing.T) {
	redistest.Slow(t)
	onSite(t, redistest.Mini(t), http1, func(t *testing.T, s *site) {
		slow, stalled, prompt := s.stall(), s.follow(""), s.follow("").mirror()
		s.peer.markAll("active", "ann")
		time.Sleep(29 * time.Second)
		caughtUp := slow.mirror()
		time.Sleep(2 * time.Second)
		if a, b := len(prompt.sorted()), len(caughtUp.sorted()); a != 30_001 || b != a {
			t.Errorf("the prompt client has %d users and the slow one %d, want 30001", a, b)
		}
		if _, err := stalled.drain(); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("the stalled client's stream ended with %v, want it cut off", err)
		}
	})
}

func TestAStalledClientDoesNotHoldUpShutdown(t *testing.T) {
	onSite(t, redistest.Mini(t), http1, func(_ *testing.T, s *site) {
		s.stall()
		s.expectShutdownWithin(2 * time.Second)
	})
}

func TestAClientThatFallsBehindIsDisconnected(t *testing.T) {
	redistest.Slow(t)
	onSite(t, redistest.Mini(t), http1, func(t *testing.T, s *site) {
		f := s.follow("last=1h")
		time.Sleep(time.Second / 2) // between polls, so that each mark is a change
		const changes = 300
		for i := range changes {
			s.markAll("active", strconv.Itoa(i))
			time.Sleep(time.Second)
			if i%20 == 0 { // often enough for no write to time out
				_, _ = f.read()
			}
		}
		if last, err := f.drain(); !errors.Is(err, io.EOF) || !strings.Contains(last.data, "busy") {
			t.Errorf("the stream ended with %q and %v", last.data, err)
		}
		if got := s.follow("last=1h").next("snapshot").IDs; len(got) != changes {
			t.Errorf("a new connection starts with %d users, want %d", len(got), changes)
		}
	})
}
