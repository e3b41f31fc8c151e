package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/api"
)

func statsDLines(ids []uint32) string {
	var lines strings.Builder
	for _, id := range ids {
		fmt.Fprintf(&lines, "active:%d|s\n", id)
	}
	return lines.String()
}

// statsDSidecar is a sidecar with a StatsD listener.
type statsDSidecar struct {
	sidecarChild
	plan            TrackerPlan
	network, statsD string
}

// startStatsD takes what --statsd does. The caller must kill the sidecar.
func (r *rig) startStatsD(ctx context.Context, listenOn string) (s statsDSidecar, err error) {
	if s.child, err = startChild(); err != nil {
		return s, err
	}
	s.plan = r.planTracker(viaRollcall, defaultFlushInterval)
	s.network, _, _ = strings.Cut(listenOn, ":")
	s.address, err = ask[string](ctx, s.child, "WebServer.Start", WebPlan{Site: sidecarSite, RedisURL: r.redisURL, Tracker: s.plan, StatsD: []string{listenOn}})
	if err == nil {
		s.statsD, err = ask[string](ctx, s.child, "WebServer.StatsDAddress", none{})
	}
	if err != nil {
		s.kill()
	}
	return s, err
}

// send goes through the datagrams in turn, at so many marks a second, or with 0 at full speed.
func (s statsDSidecar) send(ctx context.Context, p playlist, rate float64, duration time.Duration) (datagrams, marks int, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, s.network, s.statsD)
	if err != nil {
		return 0, 0, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for began := time.Now(); time.Since(began) < duration; {
		if rate > 0 && float64(marks) > rate*time.Since(began).Seconds() {
			time.Sleep(shortestWait)
			continue
		}
		next := datagrams % len(p.texts)
		if _, err := conn.Write([]byte(p.texts[next])); err != nil {
			return 0, 0, err
		}
		datagrams, marks = datagrams+1, marks+len(p.users[next])
	}
	return datagrams, marks, nil
}

// awaitDatagrams returns once the listener has accounted for all that were sent.
func (s statsDSidecar) awaitDatagrams(ctx context.Context, sent int) (api.StatsDCounts, error) {
	for began := time.Now(); ; time.Sleep(shortestWait) {
		var status struct {
			StatsD api.StatsDCounts `json:"statsd"`
		}
		body, err := s.request(ctx, http.MethodGet, "/v1/status", http.StatusOK)
		if err == nil {
			err = json.Unmarshal(body, &status)
		}
		known := status.StatsD.Datagrams
		if status.StatsD.Dropped != nil {
			known += *status.StatsD.Dropped
		}
		if err != nil || int(known) == sent {
			return status.StatsD, err
		}
		if time.Since(began) > time.Minute {
			return status.StatsD, fmt.Errorf("%d datagrams were sent, and the listener knows of %d; only Linux tells of drops", sent, known)
		}
	}
}

func (s statsDSidecar) stopAndVerify(ctx context.Context, r *rig, want *exactSet) error {
	if err := tell(ctx, s.child, "WebServer.Stop", none{}); err != nil {
		return err
	}
	s.kill()
	_, err := r.verifyAndRemove(ctx, s.plan, want)
	return err
}
