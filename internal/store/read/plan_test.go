package read_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestAReadVisitsEverySourceOfAPageBeforeTheNextPage(t *testing.T) {
	each(t, func(t *testing.T, r *reading) {
		before := rig.Noon.Add(-time.Minute)
		rig.Write(t, r.Store, rig.Marks("active", before, "1"), rig.Marks("active", rig.Noon, "2", "983043"), rig.Marks("review", rig.Noon, "4"))
		sources := []store.Source{minutes("review", rig.Noon, 1), minutes("active", before, 2), minutes("unknown", rig.Noon, 1)}

		var got []string
		pages := []bitpage.Page{{Lane: 1, Number: 1}, {}}
		testkit.Must(t, r.query("active", "review", "unknown").Read(t.Context(), read.Plan{
			Sources: sources, Pages: pages,
			Visit: func(page bitpage.Page, source int, parts bitpage.Parts) error {
				got = append(got, fmt.Sprint(page.Number, " ", sources[source].Event, " ", bitpage.Union(parts)))
				return nil
			},
		}))
		want := []string{"1 review {}", "1 active {3}", "1 unknown {}", "0 review {4}", "0 active {1,2}", "0 unknown {}"}
		if !slices.Equal(got, want) {
			t.Errorf("visits = %q, want %q", got, want)
		}
	})
}

func TestAReadEndsAtTheVisitorsError(t *testing.T) {
	r := open(t, redistest.Mini(t))
	enough := errors.New("enough")
	visits := 0
	rig.Write(t, r.Store, rig.Marks("active", rig.Noon, "1"))
	sources := slices.Repeat([]store.Source{minutes("active", rig.Noon, 1)}, 3)
	err := r.query("active").Read(t.Context(), read.Plan{
		Sources: sources, Pages: []bitpage.Page{{}},
		Visit: func(bitpage.Page, int, bitpage.Parts) error {
			visits++
			return enough
		},
	})
	if !errors.Is(err, enough) || visits != 1 {
		t.Errorf("got %v after %d visits, want the visitor's error after 1", err, visits)
	}
}

func TestALongReadKeepsItsTripsSmallAndItsOrder(t *testing.T) {
	const count, tripBytes = 50, 4 << 20 // the pages take 6 MB
	r := open(t, redistest.Real(t))
	first := rig.Noon.Add(-count * time.Minute)
	entries := make([]buffer.Entry, count)
	sources := make([]store.Source, count)
	for i := range count {
		at := first.Add(time.Duration(i) * time.Minute)
		entries[i] = crowd(at)
		sources[i] = minutes("active", at, 1)
		entries[i].Users.Small.AddInt(2*i + 1)
	}
	rig.Write(t, r.Store, entries...)

	whole := r.firstPage(nil, minutes("active", first, count))[0]
	if got, want := whole.GetCardinality(), uint64(bitpage.Bits/2+count); got != want {
		t.Errorf("one source over all minutes has %d users, want %d", got, want)
	}
	r = open(t, r.Server) // with an empty cache
	users := r.firstPage(nil, sources...)
	if !slices.EqualFunc(users, entries, func(got *roaring.Bitmap, want buffer.Entry) bool { return got.Equals(&want.Users.Small) }) {
		t.Error("the sources did not each get their own minute's users")
	}
	if r.replies.bytes <= tripBytes || r.replies.largest > tripBytes {
		t.Errorf("%d of %d bytes came between two visits, want at most %d", r.replies.largest, r.replies.bytes, tripBytes)
	}
}

func TestAFewUsersAreProbedWithoutReadingTheirPage(t *testing.T) {
	each(t, func(t *testing.T, r *reading) {
		rig.Write(t, r.Store, crowd(rig.Noon))
		asked := roaring.BitmapOf(1, 2, 900_000, 900_001)
		got := roaring.And(r.firstPage(bitpage.Pages{{}: asked}, minutes("active", rig.Noon, 1))[0], asked)
		if !got.Equals(roaring.BitmapOf(2, 900_000)) || r.replies.bytes > 1000 {
			t.Errorf("found %v in %d bytes, want {2,900000} in few", got, r.replies.bytes)
		}
		if all := r.firstPage(nil, minutes("active", rig.Noon, 1))[0]; all.GetCardinality() != bitpage.Bits/2 {
			t.Errorf("after the probe the page has %d users, want %d", all.GetCardinality(), bitpage.Bits/2)
		}
	})
}

func TestAPageIsSentAgainOnlyOnceItHasChanged(t *testing.T) {
	for form, at := range map[string]time.Time{"plain": rig.Noon, "packed": rig.Noon.Add(-time.Hour)} {
		t.Run(form, func(t *testing.T) {
			r := open(t, redistest.Real(t))
			source := minutes("active", at, 1)
			rig.Write(t, r.Store, crowd(at))
			r.firstPage(nil, source)
			if users := r.firstPage(nil, source)[0]; users.GetCardinality() != bitpage.Bits/2 || r.replies.bytes > 1000 {
				t.Errorf("the second read found %d users in %d bytes, want %d in few", users.GetCardinality(), r.replies.bytes, bitpage.Bits/2)
			}
			rig.Write(t, open(t, r.Server).Store, rig.Marks("active", at, "1"))
			if !r.firstPage(nil, source)[0].Contains(1) {
				t.Error("the cache hides another process's mark")
			}
		})
	}
}

func TestADamagedPageFailsTheReadAndIsRememberedAsALoss(t *testing.T) {
	each(t, func(t *testing.T, r *reading) {
		r.Server.Breaks(redistest.Expiring, redistest.SoundValues)
		source := minutes("active", rig.Noon.Add(-time.Hour), 1)
		rig.Write(t, r.Store, rig.Marks("active", rig.Noon.Add(-time.Hour), rig.Crowd(1)...))
		r.Server.Do("SET", r.Store.Keys.Packed(store.Ref{Event: "active", Bucket: source.Buckets[0]}.Location()), "spoilt")

		err := r.query("active").Read(t.Context(), read.Plan{
			Sources: []store.Source{source}, Pages: []bitpage.Page{{}},
			Visit: func(bitpage.Page, int, bitpage.Parts) error {
				return errors.New("the damaged page was visited")
			},
		})
		if redisrun.CauseOf(err) != redisrun.BadKey {
			t.Errorf("got %v, want a bad key", err)
		}
		if lostAt := r.query().Warnings(t.Context()).LostAt; lostAt != source.End-1 {
			t.Errorf("lost at %d, want the minute's last second, %d", lostAt, source.End-1)
		}
	})
}

func TestAViewKnowsWhichPagesAnEventHasOnWhichDays(t *testing.T) {
	each(t, func(t *testing.T, r *reading) {
		yesterday := rig.Noon.AddDate(0, 0, -1)
		rig.Write(t, r.Store, rig.Marks("review", yesterday, rig.Crowd(1)...), rig.Marks("review", rig.Noon, rig.Crowd(bitpage.Bits)...))
		query := r.query("review", "buy")
		if !query.Knows("review") || query.Knows("buy") {
			t.Error("want review known, and buy unknown")
		}
		for at, want := range map[time.Time]bitpage.Page{yesterday: {}, rig.Noon: {Lane: 1, Number: 1}} {
			if got := query.Pages("review", minutes("review", at, 1).Buckets); !slices.Equal(got, []bitpage.Page{want}) {
				t.Errorf("pages at %v = %v, want %v", at, got, want)
			}
		}
	})
}
