package read

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

func TestARecencyTableMatchesAPlainMapAndStaysSmall(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for _, limit := range []uint32{5000, 100_000, bitpage.Bits} {
		var table recencyTable
		want := map[uint32]Recency{}
		for range 200 {
			offsets := []uint32{random.Uint32N(bitpage.Bits)}[:random.IntN(2)]
			for range random.IntN(300) {
				offsets = append(offsets, random.Uint32N(limit))
			}
			slices.Sort(offsets)
			start, tier := 60*(random.Int64N(2000)-1000), calendar.Tiers[random.IntN(3)]
			recency := RecencyOf(start, tier)
			if recency.Start() != start || recency.Tier() != tier {
				t.Fatalf("the %s of %d has become the %s of %d", tier, start, recency.Tier(), recency.Start())
			}
			table.raise(offsets, recency)
			for _, offset := range offsets {
				want[offset] = max(want[offset], recency)
			}
		}
		for offset := range uint32(bitpage.Bits) {
			if table.of(offset) != want[offset] {
				t.Fatalf("user %d has %d, want %d", offset, table.of(offset), want[offset])
			}
		}
		if most := 20_000 + min(mapEntryBytes*int64(len(want)), 3*int64(limit)); table.bytes() > most {
			t.Errorf("%d users, mostly below %d, take %d bytes, want at most %d", len(want), limit, table.bytes(), most)
		}
	}
}

func TestAResultWhoseTableOverflowsIsOutdated(t *testing.T) {
	result := &lastSeenResult{}
	result.table.raise(slices.Repeat([]uint32{1}, 1000), RecencyOf(0, calendar.Day))
	for minute := range int64(math.MaxUint16) {
		_, ok := result.add("\x00\x00\x01", calendar.Bucket{Span: calendar.Span{Start: 60 * minute}})
		if isRight := result.table.of(1) == RecencyOf(60*minute, calendar.Minute); ok != isRight {
			t.Fatalf("in minute %d the result is current: %v, and right: %v", minute, ok, isRight)
		}
	}
	if !result.table.hasOverflowed {
		t.Error("the table has not overflowed")
	}
}
