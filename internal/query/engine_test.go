package query_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/query"
	"github.com/rollcall/rollcall/internal/redisrun"
)

const day = 24 * time.Hour

func term(event, period string) query.Term {
	return query.Term{Event: event, Window: calendar.Period(period)}
}

func TestAUserWhoIsBothStoredAndPendingCountsOnce(t *testing.T) {
	r := start(t)
	r.stored("active", time.Minute, "1", "2", "5000000")
	r.pending("active", 0, "2", "3", "ada")
	r.stored("active", 6*time.Minute, "4")
	r.pending("active", 6*time.Minute, "5")
	r.pending("review", 0, "6")
	r.wantCount(t, 0, 5)
}

func TestAFlushDuringAQueryHidesNobody(t *testing.T) {
	r := start(t)
	r.pending("active", 0, "1")
	r.wantCount(t, 0, 1) // so that the next query's first round trip is its look at the stored marks
	r.trips.Set(func(_ []redis.Cmder, send func() error) error {
		defer r.buffer.Replace(r.buffer.Seal(), nil) // the mark lands just after Redis has answered
		return send()
	})
	r.wantCount(t, 0, 1)
}

func TestOnlyAStaleQueryIsTriedAgain(t *testing.T) {
	for cause, wantTries := range map[redisrun.Cause]int{redisrun.Stale: 3, redisrun.Timeout: 1} {
		r, failure := start(t), redisrun.Fail(cause, errors.New("detail"))
		r.pending("active", 0, "1") // which is no answer by itself
		r.flusher.err = failure
		_, err := r.Count(t.Context(), query.Term{Event: "active"}, query.Filter{}, 0)
		if !errors.Is(err, failure) || r.flusher.catchUps != wantTries {
			t.Errorf("got %v after %d tries, want %v after %d", err, r.flusher.catchUps, failure, wantTries)
		}
	}
}

func TestACountIsRememberedOnlyAsLongAsTheCallerAllows(t *testing.T) {
	r := start(t)
	r.stored("active", 0, "1")
	r.wantCount(t, time.Second, 1)
	r.stored("active", 0, "2")
	r.clock.Advance(time.Second)
	r.wantCount(t, time.Second, 1)
	r.clock.Advance(time.Millisecond)
	r.wantCount(t, time.Second, 2)
}

func TestQueriesGiveTheirMemoryBack(t *testing.T) {
	r := start(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // a query that finds no memory waits
	defer cancel()
	for i := range 300 { // some 128 fit at once
		if _, err := r.Count(ctx, query.Term{Event: "active"}, query.Filter{}, 0); err != nil {
			t.Fatalf("query %d: %v", i, err)
		}
	}
}

func TestAWarningConcernsOnlyTheWindowsThatItReaches(t *testing.T) {
	r, lastNight := start(t), now.Add(-13*time.Hour).Unix()
	r.stored("active", 0, "1")
	r.server.Do("HSET", r.store.Keys.Meta(), "lost_at", lastNight, "evicted_at", lastNight)
	for asked, want := range map[query.Term]string{
		term("active", "today"):     "",
		term("active", "yesterday"): "data_lost evicted",
		term("misspelt", "today"):   "unknown_event",
	} {
		count, err := r.Count(t.Context(), asked, query.Filter{}, 0)
		var codes []string
		for _, warning := range count.Warnings {
			codes = append(codes, warning.Code)
		}
		if got := strings.Join(codes, " "); err != nil || got != want {
			t.Errorf("%v warns %q, %v, want %q", asked, got, err, want)
		}
	}
}

func TestASegmentIsListedInOrderAcrossItsPages(t *testing.T) {
	r := start(t)
	r.stored("active", day, "1", "2", "3", "10", "5000000")
	r.pending("active", day, "alan", "ada")
	r.stored("review", 0, "2", "3", "4", "10")
	r.pending("buy", 0, "5000000", "ada", "alan")
	r.stored("active", 0, "3")
	listing, err := r.List(t.Context(), query.Segment{
		All:  []query.Term{term("active", "yesterday")},
		Any:  []query.Term{term("review", "today"), term("buy", "today")},
		None: []query.Term{term("active", "today")},
	}, query.Filter{}, 2, 0)
	pages := [][]string{listing.IDs}
	for err == nil && listing.NextCursor != "" {
		listing, err = r.Continue(t.Context(), listing.NextCursor, 2)
		pages = append(pages, listing.IDs)
	}
	if want := "[[2 10] [5000000 ada] [alan]]"; err != nil || fmt.Sprint(pages) != want || listing.Count != 5 {
		t.Errorf("pages = %v of %d users, %v, want %s", pages, listing.Count, err, want)
	}
}

func TestEventsJoinTheStoredThePendingAndTheDefault(t *testing.T) {
	r := start(t)
	r.stored("review", 0, "1")
	r.pending("review", 0, "1")
	r.pending("buy", 0, "1")
	if got, err := r.Events(t.Context()); err != nil || !slices.Equal(got, []string{"active", "buy", "review"}) {
		t.Errorf("events = %q, %v, want active, buy and review", got, err)
	}
}
