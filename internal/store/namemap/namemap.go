// Package namemap holds some or all of one lane's dictionary in memory, from name to ordinal and back.
// It knows no Redis.
//
// A UUID or a 64-bit integer takes about 30 bytes, and any other name about 17 more than its length.
// The garbage collector has one pointer to follow for 32 names.
package namemap

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"strings"

	"github.com/rollcall/rollcall/internal/ident"
)

// Map is names and their ordinals. The zero value is empty. It is safe for concurrent reads.
type Map struct {
	// full has the blocks from the first on that lack nothing, which is nearly all of a whole dictionary.
	// scattered has the others. A block's number is its first ordinal ÷ BlockNames.
	full      []block
	scattered map[uint32]block
	// mostScattered is how many blocks that Go map has made room for.
	mostScattered int
	index         index
	// dataBytes is the heap that the blocks' data takes.
	dataBytes int64
	// completeBelow is the lowest ordinal that the map lacks.
	completeBelow uint32
}

// Entry is an ordinal and its name, which is "" if it has been erased or reclaimed.
type Entry struct {
	Ordinal uint32
	Name    string
}

// ByOrdinal orders entries.
func ByOrdinal(a, b Entry) int { return cmp.Compare(a.Ordinal, b.Ordinal) }

func (m *Map) block(number uint32) block {
	if int(number) < len(m.full) {
		return m.full[number]
	}
	return m.scattered[number]
}

// Ordinal looks a name up. It does not allocate.
func (m *Map) Ordinal(name string) (ordinal uint32, found bool) {
	for ordinal := range m.index.candidates(hashOf(name)) {
		if held, _ := m.Name(ordinal); held.is(name) {
			return ordinal, true
		}
	}
	return 0, false
}

// Name returns an ordinal's name, if the map has that ordinal.
func (m *Map) Name(ordinal uint32) (name Name, found bool) {
	b, line := m.block(ordinal/BlockNames), ordinal%BlockNames
	switch {
	case b.isPacked(line):
		return Name{packed: b.packedAt(line)}, true
	case b.has(line):
		return Name{text: b.textAt(line)}, true
	}
	return Name{}, false
}

// Name is a name as a map holds it.
type Name struct {
	packed ident.PackedID // zero unless the name is packed
	text   string
}

// Spell writes the name to text and returns that part of it, so that many names share one allocation.
func (n Name) Spell(text *strings.Builder) string {
	start := text.Len()
	if n.packed.First == 0 {
		text.WriteString(n.text)
	} else {
		var room [ident.MaxPackedBytes]byte
		text.Write(n.packed.Append(room[:0]))
	}
	return text.String()[start:]
}

func (n Name) is(name string) bool {
	if n.packed.First == 0 {
		return n.text == name
	}
	id, isPacked := ident.Pack(name)
	return isPacked && id == n.packed
}

// Search is the look-up of one name in one map.
type Search struct {
	In   *Map
	Name string
	// Ordinal and Found are the outcome.
	Ordinal uint32
	Found   bool

	hash      uint32
	first     slot
	candidate Name
}

// SearchAll is [Map.Ordinal] for some names. It takes each step for all of them before the next,
// so that the processor waits for their memory together. That waiting is most of a look-up's time.
func SearchAll(searches []Search) {
	for i := range searches {
		searches[i].hash = hashOf(searches[i].Name)
	}
	for i := range searches {
		s := &searches[i]
		s.first = s.In.index.first(s.hash)
	}
	for i := range searches {
		s := &searches[i]
		s.Found = false
		if s.first.hash == 0 {
			continue
		}
		for ordinal := range s.In.index.candidates(s.hash) {
			s.Ordinal, s.Found = ordinal, true
			break
		}
	}
	for i := range searches {
		if s := &searches[i]; s.Found {
			s.candidate, _ = s.In.Name(s.Ordinal)
		}
	}
	for i := range searches {
		if s := &searches[i]; s.Found && !s.candidate.is(s.Name) { // another name has the same hash
			s.Ordinal, s.Found = s.In.Ordinal(s.Name)
		}
	}
}

// Add adds the entries whose ordinals the map lacks, and copies their names. It is fastest if they ascend.
func (m *Map) Add(entries []Entry) {
	for len(entries) > 0 {
		number := entries[0].Ordinal / BlockNames
		old := m.block(number)
		var names [BlockNames]string
		var added uint32 // a bit for each line
		for ; len(entries) > 0 && entries[0].Ordinal/BlockNames == number; entries = entries[1:] {
			entry := entries[0]
			line := entry.Ordinal % BlockNames
			if (old.known|added)&(1<<line) != 0 {
				continue
			}
			added |= 1 << line
			names[line] = entry.Name
			if entry.Name != "" {
				m.index.add(entry.Name, entry.Ordinal)
			}
		}
		if added != 0 {
			grown := old.with(added, &names)
			m.dataBytes += grown.heapBytes() - old.heapBytes()
			m.put(number, grown)
		}
	}
	m.gather()
}

// put replaces a block that was not full.
func (m *Map) put(number uint32, b block) {
	if m.scattered == nil {
		m.scattered = map[uint32]block{}
	}
	m.scattered[number] = b
	m.mostScattered = max(m.mostScattered, len(m.scattered))
}

// gather moves the blocks that have come to belong there into full.
func (m *Map) gather() {
	for next := uint32(len(m.full)); m.scattered[next].known == math.MaxUint32; next++ {
		m.full = append(m.full, m.scattered[next])
		delete(m.scattered, next)
	}
	if len(m.scattered) < m.mostScattered/2 { // a Go map never gives its room back
		m.scattered = maps.Collect(maps.All(m.scattered))
		m.mostScattered = len(m.scattered)
	}
	next := uint32(len(m.full))
	m.completeBelow = next*BlockNames + uint32(bits.TrailingZeros32(^m.scattered[next].known))
}

// Expect says how many names the map is likely to have in the end, which makes adding them faster.
func (m *Map) Expect(names int) { m.index.expected = names }

// Has reports whether the map has an ordinal.
func (m *Map) Has(ordinal uint32) bool {
	return m.block(ordinal / BlockNames).has(ordinal % BlockNames)
}

// HasAll reports whether the map has every ordinal below count. A name that it lacks then has none of them.
func (m *Map) HasAll(count uint32) bool { return count <= m.completeBelow }

// CompleteBlocks returns how many blocks the map has in full, from the first on.
func (m *Map) CompleteBlocks() int { return len(m.full) }

// MissingBlocks returns the first few blocks in which the map lacks an ordinal below count.
func (m *Map) MissingBlocks(count uint32, most int) (numbers []uint32) {
	for number := uint32(len(m.full)); number*BlockNames < count && len(numbers) < most; number++ {
		lines := min(count-number*BlockNames, BlockNames)
		wanted := uint32(uint64(1)<<lines - 1)
		if m.scattered[number].known&wanted != wanted {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// What a block takes in the slice, and in the Go map, which is partly empty.
const (
	fullBlockBytes      = 24
	scatteredBlockBytes = 64
)

// Bytes returns the heap that the map takes.
func (m *Map) Bytes() int64 {
	return m.dataBytes + int64(cap(m.full)*fullBlockBytes+m.mostScattered*scatteredBlockBytes) + m.index.bytes()
}

// BytesFor estimates the heap of a whole dictionary, which has so many ordinals
// and so many names left. It takes those names to be like the ones in the map.
func (m *Map) BytesFor(ordinals uint32, names int) int64 {
	dataBytes := int64(names) * packedBytes
	if m.index.used > 0 {
		dataBytes = int64(names) * m.dataBytes / int64(m.index.used)
	}
	return dataBytes + int64(ordinals/BlockNames)*scatteredBlockBytes + mostIndexBytes(names)
}

// Shrink forgets a quarter of the blocks. They are chosen at random, which takes no bookkeeping,
// and keeps most of a listing that is a little too long where the least recently used would keep none.
func (m *Map) Shrink() {
	for number, b := range m.full {
		m.put(uint32(number), b)
	}
	all := m.scattered
	m.full, m.scattered, m.mostScattered = nil, nil, 0
	for number, b := range all {
		if len(m.scattered) < len(all)*3/4 {
			m.put(number, b)
		} else {
			m.dataBytes -= b.heapBytes()
		}
	}
	m.gather()
	m.index.keepOnly(m.Has)
}
