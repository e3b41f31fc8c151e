package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/rollcall/rollcall/aggregator"
)

var errBusy = errors.New("the sidecar is busy")

// sidecarChild is a sidecar in a process of its own, so that its memory and CPU can be told apart.
type sidecarChild struct {
	*child
	address string
}

// startSidecar starts one with default settings on the timeline. The caller must kill it.
func (t *timeline) startSidecar(ctx context.Context, redisURL string) (sidecarChild, error) {
	process, err := startChild()
	if err != nil {
		return sidecarChild{}, err
	}
	plan := WebPlan{Site: sidecarSite, RedisURL: redisURL, Tracker: TrackerPlan{Namespace: t.namespace}, Now: t.clock.Now()}
	address, err := ask[string](ctx, process, "WebServer.Start", plan)
	if err != nil {
		process.kill()
	}
	return sidecarChild{process, address}, err
}

// request returns the body of a reply that has the wanted status. A 429 is errBusy.
func (s sidecarChild) request(ctx context.Context, method, path string, want int) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+s.address+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	switch {
	case err == nil && response.StatusCode == http.StatusTooManyRequests:
		err = errBusy
	case err == nil && response.StatusCode != want:
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", method, path, err)
	}
	return body, nil
}

// check asks for a count or a retention table, and fails unless the answer is exact.
func (s sidecarChild) check(ctx context.Context, q question) error {
	cells, err := s.cells(ctx, q.path)
	if err != nil {
		return err
	}
	if err := checkCells(cells, q.want); err != nil {
		return fmt.Errorf("%s: %w", q.path, err)
	}
	return nil
}

// cells returns the numbers in a count or a retention table.
func (s sidecarChild) cells(ctx context.Context, path string) ([]int, error) {
	body, err := s.request(ctx, http.MethodGet, path, http.StatusOK)
	if err != nil {
		return nil, err
	}
	var reply struct {
		Count   *int                `json:"count"`
		Cohorts []aggregator.Cohort `json:"cohorts"`
	}
	if err := json.Unmarshal(body, &reply); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var cells []int
	if reply.Count != nil {
		cells = append(cells, *reply.Count)
	}
	for _, cohort := range reply.Cohorts {
		cells = append(append(cells, cohort.Size), cohort.Returned...)
	}
	return cells, nil
}
