package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// This file fills a namespace with a history that gets month summaries, and checks the answers that use them.

// MonthsKeep is short, and yet keeps ten days or more of some month on any date.
var MonthsKeep = aggregator.Keep{Minutes: 2 * time.Hour, Hours: 48 * time.Hour, Days: 20 * day}

var (
	// Regulars make one page busy. They are spread out, so that their days are worth a summary.
	Regulars = testkit.Spaced(1000, 3, bitpage.BusyUsers)
	// NamedRegulars do the same for a page of names.
	NamedRegulars = everySecond(signedUp)

	signedUp = namesInOneLane(2 * bitpage.BusyUsers)
)

func namesInOneLane(count int) (names []string) {
	for i := 0; len(names) < count; i++ {
		if name := "regular-" + strconv.Itoa(i); bitpage.NameLane(name) == bitpage.PartitionLane(0) {
			names = append(names, name)
		}
	}
	return names
}

func everySecond(ids []string) (some []string) {
	for pair := range slices.Chunk(ids, 2) {
		some = append(some, pair[0])
	}
	return some
}

// FillMonths hands deliver, and the model, a history for MonthsKeep. On each closed day "active" has all regulars, and
// "course:1" those with small IDs. Those two and "course:2" also have in their sheets a user whose ID is the day's age.
// The event "signup" has names that no other has.
func (n *Namespace) FillMonths(deliver func(context.Context, ...aggregator.Marks) error) {
	n.t.Helper()
	batches := [3][]aggregator.Marks{{{Event: "signup", At: n.Now().Add(-day), IDs: signedUp}}}
	for age := 1; age <= int(MonthsKeep.Days/day); age++ {
		at := n.Now().Add(-time.Duration(age) * day)
		// Those for sheets go first, since a writer that knows a page to be busy gives it all its marks.
		for _, event := range []string{"active", "course:1", "course:2"} {
			batches[1] = append(batches[1], aggregator.Marks{Event: event, At: at, IDs: testkit.Numbers(age, 1)})
		}
		batches[2] = append(batches[2],
			aggregator.Marks{Event: "active", At: at, IDs: slices.Concat(Regulars, NamedRegulars)},
			aggregator.Marks{Event: "course:1", At: at, IDs: Regulars})
	}
	for _, batch := range batches {
		testkit.Must(n.t, deliver(context.Background(), batch...))
		for _, marks := range batch {
			n.Model.Add(marks.Event, marks.At, marks.IDs...)
		}
	}
}

// Summarize folds, packs, and brings the summaries up to date.
func (n *Namespace) Summarize() {
	n.t.Helper()
	n.Fold()
	compactor := n.CompactorOn(n.Client)
	testkit.Must(n.t, compactor.Pack(context.Background()))
	testkit.Must(n.t, compactor.Summarize(context.Background()))
}

// SummarizeInTurn runs the background task as if its next period had come, and Redis had the namespace's clock.
func (n *Namespace) SummarizeInTurn() {
	n.t.Helper()
	s := n.StoreOn(n.Client)
	testkit.Must(n.t, n.Client.HDel(context.Background(), s.Keys.Meta(), "summary_lease").Err())
	testkit.Must(n.t, n.CompactorOn(n.Client).SummarizeInTurnAt(context.Background(), n.Now()))
}

// Summarized returns the small IDs of the first page that any summary of an event has, or of any event for "*".
func (n *Namespace) Summarized(event string) (ids []string) {
	n.t.Helper()
	all := roaring.New()
	for _, key := range n.Keys("{i0}:summary:*:0:" + event) {
		value, err := n.Client.Get(context.Background(), key).Result()
		if errors.Is(err, redis.Nil) {
			continue
		}
		testkit.Must(n.t, err)
		all.Or(testkit.Get(bitpage.DecodePacked(value))(n.t).Users)
	}
	for id := range roaring.Values(all) {
		ids = append(ids, fmt.Sprint(id))
	}
	return ids
}

// SummarizedDay returns how long ago a day is that the summaries of FillMonths stand for.
func (n *Namespace) SummarizedDay() time.Duration {
	cal := n.calendar(MonthsKeep.Days)
	byLength := func(a, b calendar.Days) int { return cmp.Compare(a.Len(), b.Len()) }
	longest := slices.MaxFunc(cal.ClosedMonths(n.Now()), byLength)
	return n.Now().Sub(cal.Time(cal.StartOf(longest.First + 5)))
}

func (n *Namespace) calendar(keepDays time.Duration) calendar.Calendar {
	return calendar.Calendar{Zone: cmp.Or(n.zone, time.UTC), Keep: calendar.Keep{calendar.Day: keepDays}}
}

// WantMonths compares the answers of some processes with the model, for the closed days of each month and for all days.
// It lists the users, counts them, and asks about the given ones alone, which has Redis look inside the summaries.
func (n *Namespace) WantMonths(asked []string, processes ...*Process) {
	n.t.Helper()
	cal := n.calendar(testkit.Get(processes[0].Settings(context.Background()))(n.t).Keep.Days)
	spans := []calendar.Span{{Start: cal.Oldest(calendar.Day, n.Now()).Start, End: cal.Buckets(n.Now().Unix())[calendar.Day].End}}
	for _, month := range cal.ClosedMonths(n.Now()) {
		spans = append(spans, calendar.Span{Start: cal.StartOf(month.First), End: cal.EndOf(month.Last)})
	}
	for _, selector := range []string{"active", "course:1", "course:*"} {
		for _, span := range spans {
			from, to := cal.Time(span.Start), cal.Time(span.End)
			want := n.Model.Users(selector, from, to)
			for i, p := range processes {
				if err := n.compareWindow(p, selector, aggregator.Between(from, to), asked, want); err != nil {
					n.t.Fatalf("%s from %v to %v in process %d: %v", selector, from, to, i, err)
				}
			}
		}
	}
}

func (n *Namespace) compareWindow(p *Process, selector string, window aggregator.Window, asked, want []string) error {
	ctx := context.Background()
	presence, err := p.In(selector).Check(ctx, window, asked) // first, or else the cache would have the pages
	if err != nil {
		return err
	}
	for _, id := range asked {
		if _, isWanted := slices.BinarySearch(want, id); presence.Active[id] != isWanted {
			return fmt.Errorf("%s is active: %t, want %t", id, !isWanted, isWanted)
		}
	}
	count, err := p.In(selector).Count(ctx, window)
	if err != nil {
		return err
	}
	if codes := testkit.Without(Codes(count.Warnings), append(n.Tolerated, "unknown_event")); len(codes) > 0 {
		return errors.New("the count warns " + strings.Join(codes, " "))
	}
	ids, err := p.Users(ctx, selector, window)
	if err := cmp.Or(err, testkit.SameUsers(ids, want)); err != nil || count.Users == len(want) {
		return err
	}
	return fmt.Errorf("the count is %d, want %d", count.Users, len(want))
}

// NewMonths returns a namespace that FillMonths has filled, with its summaries, and the process that has done so.
func NewMonths(t testing.TB, on redistest.Redis, now time.Time) (*Namespace, *Process) {
	t.Helper()
	n := New(t, on, Config{Now: now, Keep: MonthsKeep})
	p := n.Start()
	n.FillMonths(p.MarkBatchSync)
	n.Summarize()
	if len(n.Keys("{i0}:summary:*")) < 2 || len(n.Keys("{n0}:summary:*")) == 0 {
		t.Fatalf("the summaries are only %q", n.Keys("*:summary:*"))
	}
	return n, p
}
