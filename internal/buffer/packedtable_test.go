package buffer

import (
	"fmt"
	"math"
	"strconv"
	"testing"

	"github.com/rollcall/rollcall/internal/ident"
)

func TestTheFilterKnowsExactlyItsUUIDs(t *testing.T) {
	for _, pattern := range []string{"00000000-0000-0000-0000-%012x", "%08x-0000-4000-8000-000000000000", "10000000-0000-4000-8000-%012X"} {
		left := budget(4 << 20)
		f := &filter{budget: &left}
		for i := 0; i < 20_000; i += 2 {
			f.addName(fmt.Sprintf(pattern, i))
		}
		for i := range 20_000 {
			if name := fmt.Sprintf(pattern, i); f.hasName(name) != (i%2 == 0) {
				t.Fatalf("wrong about %s", name)
			}
		}
	}
}

func TestAUUIDIsNeverTakenForAnInteger(t *testing.T) {
	// Their digits would pack as 1<<32 and its negative.
	for _, name := range []string{"00001000-0000-0000-0000-000000000000", "00001000-0000-0000-1000-000000000000"} {
		left := budget(1 << 20)
		uuids, integers := &filter{budget: &left}, &filter{budget: &left}
		uuids.addName(name)
		for _, id := range []int64{1 << 32, -1 << 32} {
			integers.addName(strconv.FormatInt(id, 10))
			if uuids.hasPacked(ident.PackInt(id)) || integers.hasName(name) || !uuids.hasName(name) {
				t.Errorf("%s and %d are confused", name, id)
			}
		}
	}
}

func TestTheFilterKnowsExactlyItsIntegers(t *testing.T) {
	event := New(atEpoch, 1<<30, 1).Event(ident.DefaultEvent)
	// Each comes after those that share its bits or its magnitude.
	for i := range uint64(10_000) {
		for _, id := range []uint64{math.MaxUint64 - i, 1<<63 + i, 1<<40 + i<<22} {
			signed := []int64{int64(id), -int64(id)}
			if id > math.MaxInt64 {
				wantNewThenSeen(t, event, strconv.FormatUint(id, 10), func() bool { return event.SeenUint(id) })
				signed = signed[:1]
			}
			for _, id := range signed {
				wantNewThenSeen(t, event, strconv.FormatInt(id, 10), func() bool { return event.SeenInt(id) })
			}
		}
	}
}

func wantNewThenSeen(t *testing.T, event *Event, name string, seenAsNumber func() bool) {
	t.Helper()
	if seenAsNumber() || event.SeenName(name) {
		t.Fatalf("%s is seen before its mark", name)
	}
	if err := event.MarkName(name); err != nil || !seenAsNumber() || !event.SeenName(name) {
		t.Fatalf("%s is not seen after its mark, error %v", name, err)
	}
}
