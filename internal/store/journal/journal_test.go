package journal

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
)

const lane, header = bitpage.Lane(3), "700 before after\n"

func randomChanges(random *rand.Rand, count int) (changes []Change) {
	for range count {
		users := roaring.New()
		for range random.IntN(1 << random.IntN(9)) {
			users.Add(random.Uint32N(bitpage.Bits))
		}
		changes = append(changes, Change{
			// The header's separators must mean nothing in a body.
			Event:    strings.Repeat("é \n", random.IntN(50)) + fmt.Sprint(random.IntN(9)),
			Page:     bitpage.Page{Lane: lane, Number: uint16(random.Uint32() >> random.IntN(32))},
			Minute:   60 * int64(int32(random.Uint32())),
			Tiers:    Tiers(1 + random.IntN(int(AllTiers))),
			Users:    bitpage.OffsetsOf(users),
			Unfolded: random.IntN(2) == 0,
		})
	}
	return changes
}

func bodyOf(changes ...Change) string {
	var body []byte
	for _, change := range changes {
		body = change.AppendTo(body)
	}
	return string(body)
}

func TestRecordsRoundTrip(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 1))
		changes, offset := randomChanges(random, random.IntN(8)), random.Int64N(math.MaxInt64/2)
		body := bodyOf(changes...)
		record, err := Parse(lane, fmt.Sprintf("%d before after\n%s", offset, body))
		if err != nil || record.Unlisted || !slices.Equal(record.Changes, changes) {
			t.Fatalf("seed %d: got %+v, %v, want the changes %+v", seed, record, err, changes)
		}
		from, to := Position{offset, "before"}, Position{offset + int64(len(body)) + RecordBytes, "after"}
		if record.From != from || record.To != to {
			t.Fatalf("seed %d: the record spans %v to %v, want %v to %v", seed, record.From, record.To, from, to)
		}
	}
}

// Processes of different versions share one journal.
func TestAChangesBytesNeverChange(t *testing.T) {
	change := Change{Event: "buy", Page: bitpage.Page{Number: 300}, Minute: 120, Tiers: AllTiers, Users: "\x01\x02\x03", Unfolded: true}
	if got, want := bodyOf(change), "\x0f\xac\x02\x02\x03buy\x01\x01\x02\x03"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestALanesFirstRecordHasNoTagBeforeIt(t *testing.T) {
	record, err := Parse(lane, "0  first\n")
	if err != nil || record.From != (Position{}) || record.To != (Position{RecordBytes, "first"}) {
		t.Errorf("got %+v, %v", record, err)
	}
}

func TestAZeroBetweenChangesMarksTheRecordUnlisted(t *testing.T) {
	changes := randomChanges(rand.New(rand.NewPCG(1, 2)), 2)
	for at := range len(changes) + 1 {
		record, err := Parse(lane, header+bodyOf(changes[:at]...)+"\x00"+bodyOf(changes[at:]...))
		if err != nil || !record.Unlisted || !slices.Equal(record.Changes, changes) {
			t.Errorf("after %d changes: got %+v, %v, want an unlisted record with both", at, record, err)
		}
	}
}

func TestARecordCutWithinAChangeIsRefused(t *testing.T) {
	changes := randomChanges(rand.New(rand.NewPCG(1, 3)), 10)
	for whole, change := range changes {
		before, last := header+bodyOf(changes[:whole]...), bodyOf(change)
		for cut := 1; cut < len(last); cut++ {
			if record, err := Parse(lane, before+last[:cut]); err == nil || record.Changes != nil {
				t.Fatalf("change %d cut to %d of %d bytes: got %+v, %v", whole, cut, len(last), record, err)
			}
		}
	}
}

// A record does not hold its length, so only the gap before the next one shows such a cut.
func TestARecordCutElsewhereIsRefusedOrEndsAtAnotherPosition(t *testing.T) {
	text := header + bodyOf(randomChanges(rand.New(rand.NewPCG(1, 4)), 5)...)
	whole, err := Parse(lane, text)
	if err != nil {
		t.Fatal(err)
	}
	for cut := range len(text) {
		record, err := Parse(lane, text[:cut])
		if err == nil && (cut <= len("700 before ") || record.To.Offset >= whole.To.Offset) {
			t.Errorf("cut to %d of %d bytes, it is taken to end at %v", cut, len(text), record.To)
		}
	}
}

func TestMalformedRecordsAreRefused(t *testing.T) {
	for name, text := range map[string]string{
		"no number for an offset": "x before after\n",
		"no tag":                  "700 before \n",
		"an endless number":       header + strings.Repeat("\xff", 20),
		"users out of order":      header + bodyOf(Change{Tiers: AllTiers, Users: "\x00\x00\x02\x00\x00\x01"}),
		"a user past the page":    header + bodyOf(Change{Tiers: AllTiers, Users: "\x0f\x00\x00"}),
	} {
		if record, err := Parse(lane, text); err == nil {
			t.Errorf("%s: got %+v, want an error", name, record)
		}
	}
}

func TestBodiesKeepTheOrderAndAreAsFullAsTheLimitAllows(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 5))
		rest := randomChanges(random, random.IntN(20))
		// A limit that the first changes meet exactly, or miss by a byte.
		limit := len(bodyOf(rest[:random.IntN(len(rest)/2+1)]...)) - random.IntN(2)
		for body, count := range Bodies(rest, limit) {
			if count == 0 || string(body) != bodyOf(rest[:count]...) {
				t.Fatalf("seed %d: a body is not the next %d changes", seed, count)
			}
			if count > 1 && len(body) > limit {
				t.Fatalf("seed %d: %d changes take %d bytes, want at most %d", seed, count, len(body), limit)
			}
			rest = rest[count:]
			if len(rest) > 0 && len(body)+len(bodyOf(rest[0])) <= limit {
				t.Fatalf("seed %d: a body of %d bytes had room for the next change within %d", seed, len(body), limit)
			}
		}
		if len(rest) > 0 {
			t.Fatalf("seed %d: %d changes were left out", seed, len(rest))
		}
	}
}

func TestBodiesEndWhenTheCallerHasHadEnough(t *testing.T) {
	calls := 0
	Bodies(randomChanges(rand.New(rand.NewPCG(1, 6)), 5), 1)(func([]byte, int) bool {
		calls++
		return false
	})
	if calls != 1 {
		t.Errorf("got %d bodies, want 1", calls)
	}
}
