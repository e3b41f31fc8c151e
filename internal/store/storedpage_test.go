package store_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

const containerBits = 1 << 16

// container lists the low halves of a roaring container's offsets, in order.
type container []uint32

// stripes is count runs of a length, step apart.
func stripes(first, count, length, step uint32) (lows container) {
	for i := range count * length {
		lows = append(lows, first+i/length*step+i%length)
	}
	return lows
}

var (
	smallArray     = slices.Concat(container{0}, stripes(255, 600, 1, 97), container{containerBits - 1})
	innerArray     = stripes(9, 600, 1, 101)
	largestArray   = stripes(0, 4096, 1, 16)
	smallestBitmap = append(stripes(0, 4096, 1, 15), containerBits-1)
	denseBitmap    = stripes(1, 21_000, 1, 3)
	edgeRuns       = slices.Concat(stripes(0, 300, 10, 200), stripes(containerBits-300, 1, 300, 0))
	innerRuns      = stripes(5, 300, 30, 211)
	fullRun        = stripes(0, 1, containerBits, 0)
)

// packedPage is a page's value, the map to hold its answers against, and the offsets worth asking about.
type packedPage struct {
	value []byte
	has   map[uint32]bool
	asked []uint32
}

func packedPageOf(containers map[uint32]container) packedPage {
	random := rand.New(rand.NewPCG(1, 2))
	has := map[uint32]bool{}
	asked := roaring.New()
	for key := range uint32(bitpage.Bits / containerBits) {
		base := key * containerBits
		lows := containers[key]
		asked.AddMany([]uint32{base, base + containerBits - 1})
		if len(lows) == 0 {
			continue
		}
		for _, low := range lows {
			has[base+low] = true
		}
		// The ends of the container, and of a few runs within it.
		near := []int{0, len(lows) - 1}
		for range 3 {
			i := random.IntN(len(lows))
			for i+1 < len(lows) && lows[i+1] == lows[i]+1 {
				i++
			}
			near = append(near, i, min(i+1, len(lows)-1))
		}
		for _, i := range near {
			asked.AddRange(uint64(max(base+lows[i], 1)-1), uint64(min(base+lows[i]+2, bitpage.Bits)))
		}
	}
	return packedPage{bitpage.EncodePacked(roaring.BitmapOf(slices.Sorted(maps.Keys(has))...)), has, asked.ToArray()}
}

func setPacked(t *testing.T, r *rig.Actor, value []byte) store.Location {
	t.Helper()
	r.Server.Breaks(redistest.Expiring, redistest.Registered) // no writer makes this page
	at := store.Ref{Event: "active", Bucket: rig.Week.Buckets(rig.Noon.Add(-time.Hour).Unix())[calendar.Minute]}.Location()
	testkit.Must(t, r.Server.Do("SET", r.Store.Keys.Packed(at), value).Err())
	return at
}

func askBits(t *testing.T, r *rig.Actor, at store.Location, toChange bool, offsets ...uint32) *store.StoredPage {
	page := &store.StoredPage{At: at, Want: store.WantOnly(roaring.BitmapOf(offsets...))}
	if toChange {
		page.Want = store.WantToRemove(roaring.BitmapOf(offsets...))
	}
	r.Store.FetchSome(t.Context(), []*store.StoredPage{page})
	return page
}

func usersIn(page *store.StoredPage) []uint32 {
	users := roaring.New()
	page.AddUsersTo(users)
	return users.ToArray()
}

func TestLookingInsideAPackedPageAgreesWithAPlainMap(t *testing.T) {
	kinds := []container{edgeRuns, smallArray, smallestBitmap, innerRuns, largestArray, fullRun, {77}}
	mixed := func(count int) map[uint32]container {
		containers := map[uint32]container{}
		for key := range count {
			containers[uint32(key)] = kinds[key%len(kinds)]
		}
		return containers
	}
	arrays := map[uint32]container{}
	bitmaps := map[uint32]container{}
	for key := range uint32(15) {
		arrays[key] = innerArray
		bitmaps[key] = stripes(key, 5000, 1, 13)
	}
	pages := map[string]packedPage{
		"one array":                            packedPageOf(map[uint32]container{0: smallArray}),
		"one bitmap":                           packedPageOf(map[uint32]container{14: denseBitmap}),
		"either side of 4096 users":            packedPageOf(map[uint32]container{1: largestArray, 2: smallestBitmap, 9: innerArray}),
		"places past 64 KiB":                   packedPageOf(bitmaps),
		"the longest header":                   packedPageOf(arrays),
		"the fewest runs with places":          packedPageOf(map[uint32]container{0: edgeRuns, 1: fullRun, 7: innerRuns, 14: edgeRuns}),
		"one byte of run flags":                packedPageOf(mixed(8)),
		"a second byte of run flags":           packedPageOf(mixed(9)),
		"every kind, and no container missing": packedPageOf(mixed(15)),
	}
	rig.EachActor(t, func(t *testing.T, r *rig.Actor) {
		for name, page := range pages {
			at := setPacked(t, r, page.value)
			// The script sends the page instead unless it has over 200 bytes for each offset.
			for offsets := range slices.Chunk(page.asked, min(32, (len(page.value)-1)/200)) {
				want := slices.DeleteFunc(slices.Clone(offsets), func(offset uint32) bool { return !page.has[offset] })
				got := askBits(t, r, at, false, offsets...)
				if got.Err != nil || !slices.Equal(usersIn(got), want) || got.Header() != "" {
					t.Fatalf("%s: %v gave %v, %v and the header %q, want %v alone", name, offsets, usersIn(got), got.Err, got.Header(), want)
				}
			}
		}
	})
}

func TestAPageThatCannotBeLookedIntoIsSentWhole(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, r *rig.Actor) {
		for name, containers := range map[string]map[uint32]container{
			"small":               {0: {1, 5}},
			"runs without places": {0: edgeRuns, 1: smallArray, 2: smallestBitmap},
		} {
			page := packedPageOf(containers)
			got := askBits(t, r, setPacked(t, r, page.value), false, 1)
			if got.Err != nil || got.Header() != string(page.value[:bitpage.HeaderBytes]) {
				t.Errorf("%s: got the header %q, %v, want the page", name, got.Header(), got.Err)
			}
		}
	})
}

func TestAPageThatIsToChangeIsSentOnlyIfItHasTheUser(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, r *rig.Actor) {
		at := setPacked(t, r, packedPageOf(map[uint32]container{0: smallArray}).value)
		if got := askBits(t, r, at, true, 255); got.Err != nil || got.Header() == "" || !slices.Contains(usersIn(got), 255) {
			t.Errorf("for a user in it got %v, %v, want the page", usersIn(got), got.Err)
		}
		if got := askBits(t, r, at, true, 256); got.Err != nil || len(usersIn(got)) > 0 || got.Header() != "" {
			t.Errorf("for another user got %v, %v, want nobody and no page", usersIn(got), got.Err)
		}
	})
}

func TestLookingInsideAValueOfTheWrongShapeReportsDamage(t *testing.T) {
	value := string(packedPageOf(map[uint32]container{0: smallArray, 1: smallestBitmap}).value)
	const body = bitpage.HeaderBytes
	rig.EachActor(t, func(t *testing.T, r *rig.Actor) {
		r.Server.Breaks(redistest.SoundValues)
		for name, damaged := range map[string]string{
			"cut":                 value[:len(value)-1],
			"lengthened":          value + "\x00\x00",
			"another magic":       "X" + value[1:],
			"another cookie":      value[:body] + "\x00" + value[body+1:],
			"no containers":       value[:body+4] + "\x00" + value[body+5:],
			"too many containers": value[:body+4] + "\x10" + value[body+5:],
		} {
			if got := askBits(t, r, setPacked(t, r, []byte(damaged)), false, 255); !got.Damaged {
				t.Errorf("%s: got %v, %v, want a bad key", name, usersIn(got), got.Err)
			}
		}
	})
}

func TestAPlainKeyThatIsTooLongIsDamagedButCanBeErasedFrom(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, r *rig.Actor) {
		r.Server.Breaks(redistest.Expiring, redistest.ListedForPacking, redistest.SoundValues, redistest.Registered)
		ref := store.Ref{Event: "active", Bucket: rig.Week.Buckets(rig.Noon.Unix())[calendar.Minute]}
		for _, offset := range []int{5, bitpage.Bits} {
			testkit.Must(t, r.Server.Do("SETBIT", r.Store.Keys.Plain(ref.Location()), offset, 1).Err())
		}
		many := roaring.New() // too many to be looked for inside Redis
		many.AddRange(0, 100)
		toRead := store.NewStoredPage(ref, store.Want{})
		toErase := store.NewStoredPage(ref, store.WantToRemove(many))
		r.Store.FetchSome(t.Context(), []*store.StoredPage{toRead, toErase})

		if !toRead.Damaged {
			t.Errorf("a read got %v, want a bad key", toRead.Err)
		}
		testkit.Must(t, toErase.Err)
		if _, plain := toErase.Without("", many, roaring.New()); !plain.Bitmap().Equals(roaring.BitmapOf(5)) {
			t.Errorf("an erase would clear %v, want {5}", plain.Bitmap())
		}
	})
}
