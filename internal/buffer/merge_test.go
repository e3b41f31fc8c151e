package buffer

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall/rollcall/internal/ident"
)

func TestAMergedEntryKnowsWhenEachUserWasLastMarked(t *testing.T) {
	// Past 256 different times in a minute, they are rounded down.
	for flushes, rounding := range map[int]time.Duration{2: 0, 200: 0, 900: 270 * time.Millisecond} {
		random := rand.New(rand.NewPCG(1, uint64(flushes)))
		minute := time.Unix(6000, 0)
		latest := map[string]time.Time{}
		var held []Entry
		for _, flush := range random.Perm(flushes) {
			entry := Entry{Event: "e", Users: &ident.Users{}, Begun: minute.Add(time.Minute / time.Duration(flushes) * time.Duration(flush))}
			for range 3 {
				id := fmt.Sprint([]string{"", "name"}[random.IntN(2)], 999*random.IntN(flushes))
				entry.Users.Or(ident.UsersOf(id))
				if entry.Begun.After(latest[id]) {
					latest[id] = entry.Begun
				}
			}
			held = append(held, entry)
			if random.IntN(flushes/20+1) == 0 {
				held = Compact(held)
			}
		}
		held = Compact(held)
		if len(held) != 1 || held[0].Users.Len() != len(latest) {
			t.Fatalf("%d flushes have become %d entries", flushes, len(held))
		}

		middle := minute.Add(29 * time.Second)
		later := held[0].After(middle)
		for id, want := range latest {
			got := held[0].BegunFor(id)
			if got.After(want) || want.Sub(got) > 4*rounding {
				t.Fatalf("%d flushes: %s was marked at %v, want %v", flushes, id, got, want)
			}
			if later.Users.Has(id) != got.After(middle) || (later.Users.Has(id) && !later.BegunFor(id).Equal(got)) {
				t.Fatalf("%d flushes: %s, marked at %v, is wrong among the later users", flushes, id, got)
			}
		}
	}
}

func TestBackdatedMarksKeepTheirTimesAndShareAnEntryWhileTheyAreFew(t *testing.T) {
	const minute = 100 * 3600
	begun := func(id int) time.Time {
		return time.Unix(minute, 0).Add(-time.Duration(1+id%100*600+id/100) * time.Second)
	}
	var held []Entry
	for id := range 1000 {
		held = append(held, Entry{Event: "e", Minute: minute, Users: ident.UsersOf(fmt.Sprint(id)), Begun: begun(id)})
		held = Compact(held)
		if id < 100 && len(held) != 1 {
			t.Fatalf("%d users take %d entries", id+1, len(held))
		}
	}
	for _, entry := range held {
		for _, id := range entry.Users.Small.ToArray() {
			if got, want := entry.BegunFor(fmt.Sprint(id)), begun(int(id)); !got.Equal(want) {
				t.Fatalf("%d was marked at %v, want %v", id, got, want)
			}
		}
	}
}

func TestRecentMarksAfterAnEraseDoNotTakeAnEarlierTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		marks := func(ids ...string) Entry {
			time.Sleep(time.Second)
			return Entry{Event: "e", Users: ident.UsersOf(ids...), Begun: time.Now()}
		}
		recent := NewRecent(time.Minute, 1<<20)
		recent.Add([]Entry{marks("1", "ann")})
		pendingBefore := marks("2")
		erased := time.Now()
		pendingAfter := marks("3")
		time.Sleep(time.Second)
		recent.Scrub(func(entries []Entry) []Entry { return entries })
		recent.Add([]Entry{pendingBefore, pendingAfter})
		recent.Add([]Entry{marks("4")})
		recent.Add([]Entry{marks("bob")})

		var all, later ident.Users
		entries := recent.Drain()
		for _, entry := range entries {
			all.Or(entry.Users)
			later.Or(entry.After(erased).Users)
		}
		if len(entries) != 2 || all.Len() != 6 || later.Len() != 3 || !later.Has("3") || !later.Has("4") || !later.Has("bob") {
			t.Errorf("%d entries have %v, of whom %v came after the erase", len(entries), all, later)
		}
	})
}
