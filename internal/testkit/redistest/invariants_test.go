package redistest_test

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/cespare/xxhash/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// soundKeys returns a namespace with each form of page, names, and several records in a journal.
func soundKeys(t *testing.T) []redistest.Key {
	server := redistest.Real(t)
	ns := rig.New(t, server, rig.Config{Now: time.Date(2026, 3, 20, 10, 0, 0, 0, time.UTC)})
	p := ns.Start()
	ns.Deliver(p, "review", 0, testkit.Numbers(0, bitpage.BusyUsers)...)
	ns.Deliver(p, "review", 24*time.Hour, testkit.Numbers(0, bitpage.BusyUsers)...)
	ns.Deliver(p, "quiz", 0, "7", "ann")
	ns.Fold()
	ns.Deliver(p, "quiz", 0, "8")
	p.Kill()
	return testkit.Get(redistest.Dump(server.Client(), "*"))(t)
}

// namespace is keys by their names without the prefix, for a test to damage.
type namespace map[string]*redistest.Key

func copyOf(keys []redistest.Key) namespace {
	n := namespace{}
	for _, key := range keys {
		key.String = slices.Clone(key.String)
		key.Hash = maps.Clone(key.Hash)
		key.Sorted = slices.Clone(key.Sorted)
		n[strings.TrimPrefix(key.Name, "rollcall:")] = &key
	}
	return n
}

func (n namespace) broken() (invariants []redistest.Invariant) {
	var keys []redistest.Key
	for name, key := range n {
		key.Name = "rollcall:" + name
		keys = append(keys, *key)
	}
	for _, violation := range redistest.Violations(keys) {
		invariants = append(invariants, violation.Invariant)
	}
	slices.Sort(invariants)
	return slices.Compact(invariants)
}

func withHeader(magic string, body []byte) []byte {
	return append(binary.BigEndian.AppendUint64([]byte(magic), xxhash.Sum64(body)), body...)
}

func TestEachKindOfDamageBreaksItsInvariantAlone(t *testing.T) {
	const (
		plain   = "{i0}:plain:d20260320:0:review"
		packed  = "{i0}:packed:d20260319:0:review"
		journal = "{i0}:journal"
		state   = "{i0}:state"
	)
	slot, annsLane := fmt.Sprint(bitpage.SlotOf("quiz")), "{"+bitpage.LaneOf("ann").String()+"}:"
	sheet := "{i0}:sheet:d20260320:0:" + slot
	text := &redistest.Key{String: []byte("x"), TTL: time.Hour}
	pastThePage := testkit.Get(roaring.BitmapOf(bitpage.Bits).ToBytes())(t)

	damages := map[redistest.Invariant]map[string]func(namespace){
		redistest.KnownKeys: {
			"an unknown name":          func(n namespace) { n["{i0}:leftover"] = text },
			"an unknown lane":          func(n namespace) { n["{i16}:receipt:1"] = text },
			"a malformed bucket":       func(n namespace) { n["{i0}:packed:w202612:0:review"] = text },
			"a wrong type":             func(n namespace) { n["{i0}:busy"] = text },
			"a page in the wrong lane": func(n namespace) { n.move(packed, "{i1}:packed:d20260319:0:review", "i1:0") },
		},
		redistest.Expiring: {
			"a page without a TTL":    func(n namespace) { n[packed].TTL = 0 },
			"a journal without a TTL": func(n namespace) { n[journal].TTL = 0 },
			"a dictionary with one":   func(n namespace) { n[annsLane+"names"].TTL = time.Hour },
		},
		redistest.SoundValues: {
			"a flipped bit in a page":  func(n namespace) { n[packed].String[20] ^= 1 },
			"a flipped bit in a sheet": func(n namespace) { n[sheet].String[14] ^= 1 },
			"a page that is no bitmap": func(n namespace) { n[packed].String = withHeader("RCP1", []byte("oops")) },
			"a user past the page":     func(n namespace) { n[packed].String = withHeader("RCP1", pastThePage) },
			"a sheet cut short":        func(n namespace) { n[sheet].String = withHeader("RCS2", []byte("\x00\x04quiz\x01\x00")) },
			"a sheet in another slot":  func(n namespace) { n[sheet+"0"] = n[sheet] },
		},
		redistest.ListedForPacking: {
			"a plain key that is not listed": func(n namespace) { delete(n, "{i0}:unpacked") },
		},
		redistest.Registered: {
			"an event that is not listed": func(n namespace) { n["{meta}:events"].Set = []string{"quiz"} },
			"a day outside its entry":     func(n namespace) { n["{meta}:pages:review"].Hash["i0:0"] = "20260320 20260320" },
			"a sheet without an entry":    func(n namespace) { delete(n["{meta}:pages:quiz"].Hash, "sheets") },
			"a sheet that the meta lacks": func(n namespace) { n["{meta}:state"].Hash["sheets"] = "0" },
		},
		redistest.WholeDictionary: {
			"a name without its ordinal":  func(n namespace) { delete(n, annsLane+"ordinals") },
			"an ordinal without its name": func(n namespace) { n[annsLane+"ordinals"].Hash["bob"] = "0" },
			"a counter that is behind":    func(n namespace) { n[annsLane+"state"].Hash["ordinals"] = "0" },
		},
		redistest.NamedUsers: {
			"a user whose name is gone": func(n namespace) {
				delete(n, annsLane+"ordinals")
				delete(n, annsLane+"names")
			},
		},
		redistest.WholeJournal: {
			"a missing record":            func(n namespace) { n[journal].Sorted = slices.Delete(n[journal].Sorted, 1, 2) },
			"a missing last record":       func(n namespace) { n[journal].Sorted = n[journal].Sorted[:len(n[journal].Sorted)-1] },
			"unfolded records that go":    func(n namespace) { delete(n, journal) },
			"a wrong score":               func(n namespace) { n[journal].Sorted[0].Score++ },
			"a record cut short":          func(n namespace) { n[journal].Sorted[0].Member = n[journal].Sorted[0].Member[:30] },
			"a fold mark past the head":   func(n namespace) { n[state].Hash["folded"] = "99999999" },
			"a head with a different tag": func(n namespace) { n[state].Hash["last"] = "000000000000" },
		},
		redistest.NoScratch: {
			"a scratch key": func(n namespace) { n["{i0}:scratch:1"] = text },
		},
		redistest.WholeConnections: {
			"a user whom no holder has": func(n namespace) { n["{conn}:users:room"] = &redistest.Key{Set: []string{"ann"}} },
			"a holder without a lease": func(n namespace) {
				n["{conn}:holder:process:1"] = &redistest.Key{Hash: map[string]string{"room\tann": "1"}}
			},
			"a wrong count of pairs": func(n namespace) { n["{conn}:state"] = &redistest.Key{Hash: map[string]string{"pairs": "1"}} },
		},
	}

	keys := soundKeys(t)
	for _, invariant := range redistest.Invariants {
		if len(damages[invariant]) == 0 {
			t.Errorf("nothing tests %q", invariant)
		}
		for name, damage := range damages[invariant] {
			n := copyOf(keys)
			damage(n)
			if broken := n.broken(); !slices.Equal(broken, []redistest.Invariant{invariant}) {
				t.Errorf("%s breaks %q, want %q alone", name, broken, invariant)
			}
		}
	}

	listed := copyOf(keys)
	listed[plain].TTL = 0
	listed["{i0}:expiry"] = &redistest.Key{Sorted: []redistest.Scored{{Member: []byte("page:d20260320:0:review")}}}
	if broken := listed.broken(); len(broken) > 0 {
		t.Errorf("a day on the expiry list breaks %q", broken)
	}
}

// move renames a page of the event "review", and registers it under its new field.
func (n namespace) move(from, to, field string) {
	n[to] = n[from]
	delete(n, from)
	registry := n["{meta}:pages:review"].Hash
	registry[field] = registry["i0:0"]
}

// failureSpy is a test whose failure is noted and does not count.
type failureSpy struct {
	testing.TB
	failure string
}

func (s *failureSpy) Errorf(format string, args ...any) { s.failure += fmt.Sprintf(format, args...) }

func TestATestFailsAtItsEndUnlessItSaysWhatItBreaks(t *testing.T) {
	for name, start := range map[string]func(testing.TB) *redistest.Server{
		"miniredis": redistest.Mini,
		"redis":     func(t testing.TB) *redistest.Server { return redistest.Real(t) },
	} {
		for declared, wantFailure := range map[redistest.Invariant]bool{redistest.NoScratch: false, redistest.Expiring: true} {
			t.Run(fmt.Sprint(name, " breaks ", declared), func(t *testing.T) {
				spy := &failureSpy{TB: t}
				t.Cleanup(func() { // which runs after the server's
					if !t.Skipped() && strings.Contains(spy.failure, "app:{i0}:scratch:1") != wantFailure {
						t.Errorf("the check reported %q, want the key named: %t", spy.failure, wantFailure)
					}
				})
				server := start(spy)
				server.Breaks(declared)
				server.Do("SET", "app:{i0}:scratch:1", "x", "EX", 30)
			})
		}
	}
}
