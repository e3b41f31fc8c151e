package namemap_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/store/namemap"
	"github.com/rollcall/rollcall/internal/testkit"
)

// mixedNames returns names of every form, among them erased ones and the longest.
func mixedNames(random *rand.Rand, count int) []string {
	names := testkit.UUIDs(0, count)
	for i := range names {
		switch random.IntN(8) {
		case 0:
			names[i] = ""
		case 1:
			names[i] = fmt.Sprint(uint64(1)<<63 + uint64(i))
		case 2:
			names[i] = fmt.Sprint(-i - 1)
		case 3:
			names[i] = fmt.Sprint("jürgen.", i, "@example.com")
		case 4:
			names[i] = fmt.Sprintf("%0256d", i)
		case 5:
			names[i] = "A" + names[i][1:]
		}
	}
	return names
}

func TestAMapAgreesWithAPlainOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	names := mixedNames(random, 1500)
	var m namemap.Map
	held := make([]bool, len(names))
	for round := range 120 {
		var entries []namemap.Entry
		first := random.IntN(len(names))
		for i := first; i < min(first+random.IntN(400), len(names)); i += 1 + random.IntN(1+round%9) {
			entries = append(entries, namemap.Entry{Ordinal: uint32(i), Name: names[i]})
		}
		if round%20 == 0 {
			entries = nil
			for _, i := range random.Perm(len(names))[:len(names)-round/20] {
				entries = append(entries, namemap.Entry{Ordinal: uint32(i), Name: names[i]})
			}
		}
		m.Add(entries)
		for _, entry := range entries {
			held[entry.Ordinal] = true
		}
		if round%5 == 4 {
			before := m.Bytes()
			m.Shrink()
			if m.Bytes() >= before {
				t.Fatalf("shrinking took %d bytes to %d", before, m.Bytes())
			}
			for i := range held {
				held[i] = held[i] && m.Has(uint32(i))
			}
		}
		wantHeld(t, &m, names, held)
	}
}

func wantHeld(t *testing.T, m *namemap.Map, names []string, held []bool) {
	t.Helper()
	var text strings.Builder
	var missing []uint32
	for i, want := range names {
		kept, found := m.Name(uint32(i))
		name := kept.Spell(&text)
		if found != held[i] || (found && name != want) {
			t.Fatalf("Name(%d) = %q, %t, want %q, %t", i, name, found, want, held[i])
		}
		ordinal, found := m.Ordinal(want)
		if found != (held[i] && want != "") || (found && ordinal != uint32(i)) {
			t.Fatalf("Ordinal(%q) = %d, %t, want %d, %t", want, ordinal, found, i, held[i])
		}
		if !held[i] {
			missing = append(missing, uint32(i/namemap.BlockNames))
		}
		if hasAll := m.HasAll(uint32(i + 1)); hasAll != (len(missing) == 0) {
			t.Fatalf("HasAll(%d) = %t, with names missing in blocks %v", i+1, hasAll, missing)
		}
	}
	if got, want := m.MissingBlocks(uint32(len(names)), len(names)), slices.Compact(missing); !slices.Equal(got, want) {
		t.Fatalf("the missing blocks are %v, want %v", got, want)
	}
}

func mapOf(names []string, spacing int) *namemap.Map {
	entries := make([]namemap.Entry, len(names))
	for i, name := range names {
		entries[i] = namemap.Entry{Ordinal: uint32(i * spacing), Name: name}
	}
	m := &namemap.Map{}
	m.Add(entries)
	return m
}

// Among so many, a few share the 31 bits of a hash with another name, or with a stranger.
func TestNamesWithTheSameHashAreToldApart(t *testing.T) {
	const count = 200_000
	names := testkit.Names("user-", 0, 2*count)
	m := mapOf(names[:count], 1)
	searches := make([]namemap.Search, len(names))
	for i, name := range names {
		searches[i] = namemap.Search{In: m, Name: name}
	}
	namemap.SearchAll(searches)
	for i, search := range searches {
		if search.Found != (i < count) || (search.Found && search.Ordinal != uint32(i)) {
			t.Fatalf("%q has ordinal %d, %t", search.Name, search.Ordinal, search.Found)
		}
	}
}

func TestAMapKnowsItsHeap(t *testing.T) {
	testkit.InChildProcess(t, func(liveHeap func() int64) {
		const count = 20_000
		for kind, names := range map[string][]string{
			"UUIDs": testkit.UUIDs(0, count),
			"texts": testkit.Names("somebody@example.com-", 0, count),
		} {
			for _, spacing := range []int{1, 100} {
				before := liveHeap()
				m := mapOf(names, spacing)
				heap := liveHeap() - before
				t.Logf("%s, one in %d: %d bytes a name, and %d by its own count", kind, spacing, heap/count, m.Bytes()/count)
				if m.Bytes() < heap*85/100 || m.Bytes() > heap*125/100 {
					t.Errorf("%s, one in %d: the map counts %d bytes of its %d", kind, spacing, m.Bytes(), heap)
				}
				if whole := m.BytesFor(count, count); spacing == 1 && (whole < m.Bytes() || whole > m.Bytes()*115/100) {
					t.Errorf("%s: the map expects %d bytes for its %d", kind, whole, m.Bytes())
				}
				runtime.KeepAlive(m)
			}
		}
	})
}
