package bitpage

import (
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
)

// randomEntries has names that begin alike, are each other's prefixes, and outgrow the buffer for one.
func randomEntries(random *rand.Rand, count int) map[string]Offsets {
	entries, pieces := map[string]Offsets{}, []string{"a", "b", "é", "è", strings.Repeat("long:", 14)}
	for range count {
		var event strings.Builder
		for range 1 + random.IntN(4) {
			event.WriteString(pieces[random.IntN(len(pieces))])
		}
		entries[event.String()] = OffsetsOf(fewUsers(random))
	}
	return entries
}

func sheetWithBody(body string) string {
	return string(seal(append(make([]byte, HeaderBytes), body...), sheetMagic))
}

func TestSheetsRoundTripWithoutTheirEmptyEntries(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 3))
		entries := randomEntries(random, random.IntN(40))
		value := string(EncodeSheet(entries))
		sheet, err := DecodeSheet(value)
		if err != nil || sheet.Header != value[:HeaderBytes] {
			t.Fatalf("seed %d: got the header %q, %v", seed, sheet.Header, err)
		}
		for event, want := range entries {
			if got := sheet.Users(event); got != want || sheet.Users(event+"?") != "" {
				t.Fatalf("seed %d: %s has %q, want %q and none for a longer name", seed, event, got, want)
			}
		}
		maps.DeleteFunc(entries, func(_ string, users Offsets) bool { return users == "" })
		if got := sheet.Entries(); !maps.Equal(got, entries) {
			t.Fatalf("seed %d: entries = %q, want %q", seed, got, entries)
		}
		// The header stands for the content, so the same content must give the same bytes.
		if string(EncodeSheet(entries)) != value {
			t.Fatalf("seed %d: the same entries gave another value", seed)
		}
	}
}

func TestASheetStoresWhatNamesShareOnce(t *testing.T) {
	got := EncodeSheet(map[string]Offsets{"buy": "\x00\x00\x01", "bus": "\x01\x02\x03"})
	if want := sheetWithBody("\x00\x03bus\x01\x01\x02\x03" + "\x02\x01y\x01\x00\x00\x01"); string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAMissingSheetIsEmpty(t *testing.T) {
	if sheet, err := DecodeSheet(""); err != nil || sheet != (Sheet{}) || len(sheet.Entries()) > 0 {
		t.Errorf("got %+v, %v", sheet, err)
	}
}

func TestASheetThatIsCutOrHasAFlippedByteIsRefused(t *testing.T) {
	value := string(EncodeSheet(randomEntries(rand.New(rand.NewPCG(1, 4)), 20)))
	for at := range len(value) {
		if _, err := DecodeSheet(value[:at]); err == nil && at > 0 {
			t.Errorf("it was taken when cut to %d of %d bytes", at, len(value))
		}
		for _, mask := range []byte{0x01, 0x80, 0xff} {
			flipped := []byte(value)
			flipped[at] ^= mask
			if _, err := DecodeSheet(string(flipped)); err == nil {
				t.Errorf("it was taken with %#x flipped in byte %d", mask, at)
			}
		}
	}
}

func TestMalformedEntriesAreRefusedEvenUnderTheRightHash(t *testing.T) {
	const good = "\x00\x03buy\x01\x00\x00\x01"
	bodies := []string{
		"\x01\x01a\x01\x00\x00\x01",                    // shares with no name before it
		good + "\x04\x01a\x01\x00\x00\x01",             // shares more than there is
		good + "\x00\x01c\x02\x00\x00\x02\x00\x00\x01", // users out of order
		good + "\x00\x01c\x01\x0f\x00\x00",             // a user past the page
	}
	for cut := 1; cut < len(good); cut++ {
		bodies = append(bodies, good[:cut])
	}
	if _, err := DecodeSheet(sheetWithBody(good)); err != nil {
		t.Fatal(err)
	}
	for _, body := range bodies {
		if _, err := DecodeSheet(sheetWithBody(body)); err == nil {
			t.Errorf("%q was taken", body)
		}
	}
}

func TestEachAmongFindsAFewUsersWhereverTheirBytesLie(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 9))
		entries := randomEntries(random, 1+random.IntN(10))
		stored, err := DecodeSheet(string(EncodeSheet(entries)))
		if err != nil {
			t.Fatal(err)
		}
		var growing GrowingSheet
		growing.SetStored(stored)
		entries["added"] = OffsetsOf(fewUsers(random))
		growing.Add("added", entries["added"])

		for event, users := range entries {
			if users == "" {
				continue
			}
			for _, user := range []uint32{users.At(0), users.At(users.Len() - 1)} {
				isFound := false
				growing.Sheet().EachAmong("", roaring.BitmapOf(user, random.Uint32N(Bits)), func(name string, found uint32) {
					isFound = isFound || (name == event && found == user)
				})
				if !isFound {
					t.Fatalf("seed %d: user %d was not found in %s", seed, user, event)
				}
			}
		}
	}
}
