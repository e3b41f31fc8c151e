package bitpage

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
)

func TestAGrowingSheetHasWhatAMapHas(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 5))
		want := randomEntries(random, random.IntN(30))
		stored, _ := DecodeSheet(string(EncodeSheet(want)))
		var growing GrowingSheet
		growing.SetStored(stored)
		for range 8 {
			held := growing.Sheet()
			heldEntries := held.Entries()
			for event, users := range randomEntries(random, random.IntN(12)) {
				growing.Add(event, users)
				want[event] = want[event].Or(users)
			}
			if random.IntN(3) == 0 {
				growing.Compact()
			}
			wantUsers(t, growing.Sheet(), want)
			if !maps.Equal(held.Entries(), heldEntries) || t.Failed() {
				t.Fatalf("seed %d: the sheet is wrong, or one that was handed out has changed", seed)
			}
		}
	}
}

// wantUsers asks a sheet for every start of every name, as an event and as a pattern.
func wantUsers(t *testing.T, sheet Sheet, entries map[string]Offsets) {
	t.Helper()
	for name := range entries {
		for _, prefix := range []string{"", name[:1], name[:len(name)/2], name, name + "a"} {
			if got := sheet.Users(prefix); got != entries[prefix] {
				t.Errorf("%q has %q, want %q", prefix, got, entries[prefix])
			}
			var want Offsets
			for event, users := range entries {
				if strings.HasPrefix(event, prefix) {
					want = want.Or(users)
				}
			}
			if got := sheet.Users(prefix + "*"); got != want {
				t.Errorf("%q* has %q, want %q", prefix, got, want)
			}
		}
	}
}

func TestAGrowingSheetIsKnownByItsHeaderOnlyUntilUsersAreSortedIn(t *testing.T) {
	stored, _ := DecodeSheet(string(EncodeSheet(map[string]Offsets{"buy": "\x00\x00\x01"})))
	var growing GrowingSheet
	growing.SetStored(stored)
	growing.Add("buy", "\x00\x00\x02")
	if growing.Stored() != stored {
		t.Error("an added user has changed the stored sheet")
	}
	growing.Compact()
	if got := growing.Stored(); got != (Sheet{}) {
		t.Errorf("%q passes for what Redis holds", got.Entries())
	}
}

func TestListsOfAnyLengthAreJoined(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 6))
	for _, size := range []int{1, 9000, 0, 40, 2000, 3} {
		for count := range 5 {
			want := roaring.New()
			var lists []Offsets
			for range count {
				users := roaring.BitmapOf(0, Bits-1)
				for range size {
					users.Add(random.Uint32N(Bits))
				}
				want.Or(users)
				lists = append(lists, OffsetsOf(users))
			}
			if !slices.Equal(BitmapOfAll(lists).ToArray(), want.ToArray()) || OffsetsOfAll(lists) != OffsetsOf(want) {
				t.Errorf("%d lists of %d users are joined wrongly", count, size)
			}
		}
	}
}

func TestASheetWhoseNamesAreOutOfOrderIsRefused(t *testing.T) {
	const buy = "\x00\x03buy\x01\x00\x00\x01"
	for _, next := range []string{buy, "\x03\x00\x01\x00\x00\x01", "\x02\x01s\x01\x00\x00\x01"} {
		if _, err := DecodeSheet(sheetWithBody(buy + next)); err == nil {
			t.Errorf("%q was taken after buy", next)
		}
	}
}

func TestAFewUsersAreJoinedToMany(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 7))
	for range 200 {
		many, few := roaring.New(), roaring.New()
		for range 100 {
			many.Add(1 + random.Uint32N(150))
		}
		for range random.IntN(6) {
			few.Add(random.Uint32N(152))
		}
		want := OffsetsOf(roaring.Or(many, few))
		if OffsetsOf(many).Or(OffsetsOf(few)) != want || OffsetsOf(few).Or(OffsetsOf(many)) != want {
			t.Fatalf("%v and %v are joined wrongly", many, few)
		}
		if user := random.Uint32N(152); OffsetsOf(many).Has(user) != many.Contains(user) {
			t.Fatalf("Has(%d) is wrong for %v", user, many)
		}
	}
}
