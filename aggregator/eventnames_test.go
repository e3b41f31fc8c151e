package aggregator_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

var (
	longestName = strings.Repeat("😀", 64)
	twoDays     = aggregator.Last(2 * day)
)

// awkwardEvents look like separators, patterns and parts of keys, start with each other, or differ inside a character.
var awkwardEvents = []string{
	"Signed", "Signed Up", "Signed  Up", "Signed Up: 2", "1 Signed Up", ":", "7:i0:0 x", "50% (a-z)+[^.]?$", `a\`, `a\"b'|;`, "<img src=x>",
	"\u00e9", "e\u0301", "course:日", "course:日本語", "course:旦", longestName, strings.Repeat("😀", 63) + "😁",
}

var awkwardPatterns = []string{"*", "Signed *", "50%*", `a\*`, "course:日*", strings.Repeat("😀", 63) + "*"}

func (n *tenancy) usersOf(selector string) []string {
	return keysOf(n.model.users(everyProcess, selector, time.Time{}, n.clock.Now().Add(time.Hour)))
}

// wantEveryEvent compares the counts, the export, and lists in two pages with the map.
func (n *tenancy) wantEveryEvent(p *process) {
	t := n.t
	t.Helper()
	counts, rows, exported := map[string]int{}, map[string]bool{}, map[string]bool{}
	for _, event := range awkwardEvents {
		counts[event] = len(n.usersOf(event))
	}
	wantEqual(t, got(p.CountEach(ctx, allKept, awkwardEvents...))(t).Users, counts)
	maps.DeleteFunc(counts, func(_ string, users int) bool { return users == 0 })
	wantEqual(t, got(p.CountEach(ctx, twoDays, "*"))(t).Users, counts)
	n.wantEvents(p, sorted(append(keysOf(counts), aggregator.DefaultEvent))...)

	for key, ids := range n.model {
		for id := range ids {
			rows[fmt.Sprintln(time.Unix(key.minute, 0).Truncate(day).Unix(), id, key.event)] = true
		}
	}
	for part, err := range got(p.Matching("*"))(t).Export(ctx, twoDays, aggregator.Day) {
		must(t, err)
		for _, group := range part.Groups {
			for _, id := range group.IDs {
				exported[fmt.Sprintln(group.At.Unix(), id, group.Event)] = true
			}
		}
	}
	wantEqual(t, exported, rows)

	for _, selector := range append([]string{"Signed Up", longestName}, awkwardPatterns...) {
		want := n.usersOf(selector)
		event := got(p.Matching(selector))(t)
		first := got(event.List(ctx, twoDays, aggregator.Paging{Limit: 1}))(t)
		rest := got(event.List(ctx, twoDays, aggregator.Paging{Limit: len(want), Cursor: first.NextCursor}))(t)
		if listed := slices.Concat(first.IDs, rest.IDs); !slices.Equal(sorted(listed), want) {
			t.Fatalf("%q lists %d users %q, want %d: %q", selector, len(listed), head(listed), len(want), head(want))
		}
	}
}

func TestAwkwardEventNamesStayThemselves(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		n, spool, random := newTenancy(t, s), aggregator.WithSpool(t.TempDir()), rand.New(rand.NewPCG(17, 1))
		takeSome := func(p *process) {
			for _, event := range awkwardEvents {
				age := []time.Duration{0, 3 * time.Hour, day}[random.IntN(3)]
				n.take(p, event, age, "3", strconv.Itoa(random.IntN(50)), []string{"ann", "b:c d"}[random.IntN(2)])
			}
		}
		p := n.open(spool)
		takeSome(p)
		n.take(p, "Signed Up", 0, crowd...)
		n.take(p, longestName, 0, crowd...)
		n.mark(p, `a\"b'|;`, day, crowd...)
		n.wantEveryEvent(n.reader)

		keeper := packerOf(n.reader.rdb, n.prefix, n.clock.Now)
		n.clock.Advance(2 * time.Minute)
		must(t, keeper.Fold(ctx, bitpage.AllLanes))
		must(t, keeper.Pack(ctx))
		if keys := redisKeys(t, n.reader.rdb, "*:packed:m*:"+longestName); len(keys) != 1 {
			t.Errorf("the busy page's minute is packed as %q", keys)
		}
		p.hook.set(cutEverything)
		takeSome(p)
		must(t, p.Close(ctx))
		p = n.open(spool)
		must(t, p.Flush(ctx))
		n.wantEveryEvent(n.reader)

		for _, event := range []string{":", "Signed Up", longestName} {
			must(t, got(p.Event(event))(t).Forget(ctx, "3", "ann"))
			n.remove(event, "3", "ann")
		}
		older := backupOf(t, p.Aggregator)
		for _, event := range []string{"1 Signed Up", strings.Repeat("😀", 63) + "😁"} {
			n.take(p, event, 0, "99")
			must(t, p.DropEvent(ctx, event))
			n.remove(event)
		}
		must(t, got(p.Event(longestName))(t).Forget(ctx, "6"))
		n.remove(longestName, "6")
		restore(t, p.Aggregator, older) // which the erase log keeps from bringing anybody back
		n.wantEveryEvent(n.reader)

		n.prefix += "-copy"
		copied := n.open()
		restore(t, copied.Aggregator, backupOf(t, p.Aggregator))
		n.wantEveryEvent(copied)
	})
}

func TestACursorHoldsTheMostTermsOfTheLongestNames(t *testing.T) {
	agg := start(t, redistest.Mini(t).Client())
	escaped := strings.Repeat("<", 64) // six bytes each in JSON
	ids := []string{strings.Repeat("<", 256), strings.Repeat(">", 256)}
	must(t, agg.MarkBatch(aggregator.Marks{Event: escaped, IDs: ids}))
	term := aggregator.Term{Event: escaped, Window: aggregator.Last(day).AtLeast(1, aggregator.Month)}
	first := got(agg.Segment(ctx, aggregator.Segment{All: slices.Repeat([]aggregator.Term{term}, 64)}, aggregator.Paging{Limit: 1}))(t)
	second := got(agg.Segment(ctx, aggregator.Segment{}, aggregator.Paging{Cursor: first.NextCursor}))(t)
	if listed := slices.Concat(first.IDs, second.IDs); !slices.Equal(listed, ids) {
		t.Errorf("listed %q", listed)
	}
}
