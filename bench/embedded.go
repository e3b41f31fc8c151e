package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/app/sidecar"
)

// embeddedPlan describes a sidecar without Redis, its history and its traffic.
type embeddedPlan struct {
	days, perDay, users, events int
	perSecond                   int
	duration                    time.Duration
}

// embeddedCPU measures the share of a core that the sidecar's whole process takes.
func embeddedCPU(bed *testbed, plan embeddedPlan) comparison {
	description := fmt.Sprintf("A sidecar with a data folder has %d days of %s UUIDs each, out of %s in %d events. "+
		"Marks come over HTTP, ten requests a second.\nOne save is timed apart, and counts by how much of the log the marks fill.",
		plan.days, withCommas(plan.perDay), withCommas(plan.users), plan.events)
	return comparison{
		workload: &workload{name: "Embedded store", description: description},
		question: fmt.Sprintf("share of a core, at %s marks a second for %v", withCommas(plan.perSecond), plan.duration),
		unit:     inFraction,
		rounds:   1,
		rollcall: func(ctx context.Context) (float64, error) {
			dir, err := os.MkdirTemp(bed.tempDir, "data")
			if err != nil {
				return 0, err
			}
			server, err := startChild()
			if err != nil {
				return 0, err
			}
			defer server.kill()
			address, err := ask[string](ctx, server, startSidecar, WebPlan{Data: dir, Tracker: TrackerPlan{Namespace: bed.prefix}})
			if err != nil {
				return 0, err
			}
			client := embeddedClient{plan, "http://" + address, dir, rand.New(rand.NewPCG(1, 1))}
			if err := client.fill(ctx); err != nil {
				return 0, err
			}
			// This also empties the log, so that no save for the history falls among the marks.
			saveSeconds, err := client.timeSave(ctx)
			if err != nil {
				return 0, err
			}
			return client.measure(ctx, saveSeconds)
		},
	}
}

// embeddedClient talks to that sidecar.
type embeddedClient struct {
	plan   embeddedPlan
	url    string
	folder string
	random *rand.Rand
}

func (c embeddedClient) fill(ctx context.Context) error {
	for ago := c.plan.days - 1; ago >= 0; ago-- {
		at := time.Now().AddDate(0, 0, -ago).Add(-time.Hour)
		if err := c.mark(ctx, ascendingIDs(c.plan.perDay, c.plan.users, c.random), at, true); err != nil {
			return err
		}
	}
	return nil
}

// timeSave returns the CPU seconds of an erase, which is the one way to ask for a save.
func (c embeddedClient) timeSave(ctx context.Context) (float64, error) {
	before, err := c.cpuSeconds(ctx)
	if err != nil {
		return 0, err
	}
	if _, err := c.request(ctx, http.MethodDelete, "/v1/users/nobody", nil); err != nil {
		return 0, err
	}
	after, err := c.cpuSeconds(ctx)
	return after - before, err
}

// savesDue returns how much of the size at which the sidecar saves its log has reached.
func (c embeddedClient) savesDue() (float64, error) {
	files, err := os.ReadDir(c.folder)
	if err != nil {
		return 0, err
	}
	var logged int64
	for _, file := range files {
		info, err := file.Info()
		if err != nil {
			return 0, err
		}
		if filepath.Ext(file.Name()) == ".marks" {
			logged += info.Size()
		}
	}
	return float64(logged) / sidecar.MaxLogBytes, nil
}

func (c embeddedClient) measure(ctx context.Context, saveSeconds float64) (float64, error) {
	const interval = 100 * time.Millisecond
	before, err := c.cpuSeconds(ctx)
	if err != nil {
		return 0, err
	}
	marked := map[uint32]bool{}
	began := time.Now()
	for due, isLast := began, false; !isLast; {
		due = due.Add(interval)
		isLast = due.Sub(began) >= c.plan.duration
		users := ascendingIDs(c.plan.perSecond/int(time.Second/interval), c.plan.users, c.random)
		for _, number := range users {
			marked[number] = true
		}
		if err := cmp.Or(sleep(ctx, time.Until(due)), c.mark(ctx, users, time.Now(), isLast)); err != nil {
			return 0, err
		}
	}
	after, err := c.cpuSeconds(ctx)
	saves, savesErr := c.savesDue()
	share := (after - before + saves*saveSeconds) / time.Since(began).Seconds()
	return share, cmp.Or(err, savesErr, c.checkCount(ctx, len(marked)))
}

func (c embeddedClient) mark(ctx context.Context, users []uint32, at time.Time, sync bool) error {
	type item struct {
		Event string    `json:"event"`
		At    time.Time `json:"at"`
		IDs   []string  `json:"ids"`
	}
	byEvent := map[string][]string{}
	for _, number := range users {
		event := eventName(int(scramble(uint64(number)) % uint64(c.plan.events)))
		byEvent[event] = append(byEvent[event], uuidOf(number))
	}
	var items []item
	for event, ids := range byEvent {
		items = append(items, item{event, at, ids})
	}
	body, err := json.Marshal(items)
	if err == nil {
		_, err = c.request(ctx, http.MethodPost, fmt.Sprint("/v1/marks?sync=", sync), body)
	}
	return err
}

func (c embeddedClient) checkCount(ctx context.Context, want int) error {
	body, err := c.request(ctx, http.MethodGet, "/v1/active/count?last=30m&event="+eventPattern, nil)
	var count aggregator.Count
	if err := cmp.Or(err, json.Unmarshal(body, &count)); err != nil {
		return err
	}
	return checkAnswer(numbers(count.Users), numbers(want), numbers(want))
}

var cpuMetric = regexp.MustCompile(`(?m)^process_cpu_seconds_total (\S+)$`)

func (c embeddedClient) cpuSeconds(ctx context.Context) (float64, error) {
	metrics, err := c.request(ctx, http.MethodGet, "/metrics", nil)
	match := cpuMetric.FindSubmatch(metrics)
	if match == nil {
		return 0, cmp.Or(err, errors.New("the sidecar's metrics do not have its CPU time on this system"))
	}
	return strconv.ParseFloat(string(match[1]), 64)
}

func (c embeddedClient) request(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return bodyOf(http.DefaultClient, request)
}
