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
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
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

// wantEveryEvent compares the counts, the export, and lists in two pages with the map.
func wantEveryEvent(t *testing.T, ns *rig.Namespace, p *rig.Process) {
	t.Helper()
	counts, rows, exported := map[string]int{}, map[string]bool{}, map[string]bool{}
	for _, event := range awkwardEvents {
		counts[event] = len(ns.Model.Everybody(event))
	}
	wantEqual(t, testkit.Get(p.CountEach(ctx, allKept, awkwardEvents...))(t).Users, counts)
	maps.DeleteFunc(counts, func(_ string, users int) bool { return users == 0 })
	wantEqual(t, testkit.Get(p.CountEach(ctx, twoDays, "*"))(t).Users, counts)
	wantEvents(t, p, sorted(append(keysOf(counts), aggregator.DefaultEvent))...)

	for _, mark := range ns.Model.Marks("*", time.Time{}, testkit.Forever) {
		rows[fmt.Sprintln(mark.Minute.Truncate(day).Unix(), mark.ID, mark.Event)] = true
	}
	for part, err := range p.In("*").Export(ctx, twoDays, aggregator.Day) {
		testkit.Must(t, err)
		for _, group := range part.Groups {
			for _, id := range group.IDs {
				exported[fmt.Sprintln(group.At.Unix(), id, group.Event)] = true
			}
		}
	}
	wantEqual(t, exported, rows)

	for _, selector := range append([]string{"Signed Up", longestName}, awkwardPatterns...) {
		want := ns.Model.Everybody(selector)
		event := p.In(selector)
		first := testkit.Get(event.List(ctx, twoDays, aggregator.Paging{Limit: 1}))(t)
		rest := testkit.Get(event.List(ctx, twoDays, aggregator.Paging{Limit: len(want), Cursor: first.NextCursor}))(t)
		if listed := slices.Concat(first.IDs, rest.IDs); !slices.Equal(sorted(listed), want) {
			t.Fatalf("%q lists %v", selector, testkit.SameUsers(listed, want))
		}
	}
}

func TestAwkwardEventNamesStayThemselves(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		ns, spool, random := forRemovals(t, s), aggregator.WithSpool(t.TempDir()), rand.New(rand.NewPCG(17, 1))
		takeSome := func(p *rig.Process) {
			for _, event := range awkwardEvents {
				age := []time.Duration{0, 3 * time.Hour, day}[random.IntN(3)]
				ns.Mark(p, event, age, "3", strconv.Itoa(random.IntN(50)), []string{"ann", "b:c d"}[random.IntN(2)])
			}
		}
		p := ns.Start(spool)
		takeSome(p)
		ns.Mark(p, "Signed Up", 0, crowd...)
		ns.Mark(p, longestName, 0, crowd...)
		ns.Deliver(p, `a\"b'|;`, day, crowd...)
		wantEveryEvent(t, ns, ns.Reader())

		compactor := ns.CompactorOn(ns.Client)
		ns.Clock.Advance(2 * time.Minute)
		testkit.Must(t, compactor.Fold(ctx, bitpage.AllLanes))
		testkit.Must(t, compactor.Pack(ctx))
		if keys := redistest.Keys(t, ns.Client, "*:packed:m*:"+longestName); len(keys) != 1 {
			t.Errorf("the busy page's minute is packed as %q", keys)
		}
		p.Hook.CutAll()
		takeSome(p)
		testkit.Must(t, p.Close(ctx))
		p = ns.Start(spool)
		testkit.Must(t, p.Flush(ctx))
		wantEveryEvent(t, ns, ns.Reader())

		for _, event := range []string{":", "Signed Up", longestName} {
			testkit.Must(t, p.In(event).Forget(ctx, "3", "ann"))
			ns.Model.Erase(event, "3", "ann")
		}
		older := backupOf(t, p)
		for _, event := range []string{"1 Signed Up", strings.Repeat("😀", 63) + "😁"} {
			ns.Mark(p, event, 0, "99")
			testkit.Must(t, p.DropEvent(ctx, event))
			ns.Model.Drop(event)
		}
		testkit.Must(t, p.In(longestName).Forget(ctx, "6"))
		ns.Model.Erase(longestName, "6")
		restore(t, p, older) // which the erase log keeps from bringing anybody back
		wantEveryEvent(t, ns, ns.Reader())

		copied := ns.Start(aggregator.WithPrefix("copy"))
		restore(t, copied, backupOf(t, p))
		wantEveryEvent(t, ns, copied)
	})
}

func TestACursorHoldsTheMostTermsOfTheLongestNames(t *testing.T) {
	t.Parallel()
	agg := rig.Start(t, redistest.Mini(t).Client())
	escaped := strings.Repeat("<", 64) // six bytes each in JSON
	ids := []string{strings.Repeat("<", 256), strings.Repeat(">", 256)}
	testkit.Must(t, agg.MarkBatch(aggregator.Marks{Event: escaped, IDs: ids}))
	term := aggregator.Term{Event: escaped, Window: aggregator.Last(day).AtLeast(1, aggregator.Month)}
	first := testkit.Get(agg.Segment(ctx, aggregator.Segment{All: slices.Repeat([]aggregator.Term{term}, 64)}, aggregator.Paging{Limit: 1}))(t)
	second := testkit.Get(agg.Segment(ctx, aggregator.Segment{}, aggregator.Paging{Cursor: first.NextCursor}))(t)
	if listed := slices.Concat(first.IDs, second.IDs); !slices.Equal(listed, ids) {
		t.Errorf("listed %q", listed)
	}
}
