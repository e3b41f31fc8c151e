// Package namemap holds some or all of one lane's dictionary in memory, from name to ordinal and back.
// It knows no Redis.
//
// A UUID or a 64-bit integer takes about 30 bytes, and any other name 16 more than its length.
// The garbage collector has one pointer to follow for 32 names.
package namemap

import (
	"cmp"
	"strings"

	"github.com/rollcall/rollcall/internal/ident"
)

// Map is names and their ordinals. The zero value is empty. It is safe for concurrent reads.
type Map struct {
	blocks map[uint32]block // by ordinal ÷ BlockNames
	index  index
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

// Ordinal looks a name up. It does not allocate.
func (m *Map) Ordinal(name string) (ordinal uint32, found bool) {
	for ordinal := range m.index.candidates(name) {
		if m.blocks[ordinal/BlockNames].hasNameAt(ordinal%BlockNames, name) {
			return ordinal, true
		}
	}
	return 0, false
}

// Name writes an ordinal's name to text and returns that part of it, so that many names share one allocation.
func (m *Map) Name(ordinal uint32, text *strings.Builder) (name string, found bool) {
	b, line := m.blocks[ordinal/BlockNames], ordinal%BlockNames
	if !b.has(line) {
		return "", false
	}
	start := text.Len()
	if b.isPacked(line) {
		var room [ident.MaxPackedBytes]byte
		text.Write(b.packedAt(line).Append(room[:0]))
	} else {
		text.WriteString(b.textAt(line))
	}
	return text.String()[start:], true
}

// Add adds the entries whose ordinals the map lacks, and copies their names. It is fastest if they ascend.
func (m *Map) Add(entries []Entry) {
	if m.blocks == nil {
		m.blocks = map[uint32]block{}
	}
	for len(entries) > 0 {
		number := entries[0].Ordinal / BlockNames
		old := m.blocks[number]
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
			m.blocks[number] = grown
			m.dataBytes += grown.heapBytes() - old.heapBytes()
		}
	}
	for m.Has(m.completeBelow) {
		m.completeBelow++
	}
}

// Expect says how many names the map is likely to have in the end, which makes adding them faster.
func (m *Map) Expect(names int) { m.index.expected = names }

// Has reports whether the map has an ordinal.
func (m *Map) Has(ordinal uint32) bool { return m.blocks[ordinal/BlockNames].has(ordinal % BlockNames) }

// HasAll reports whether the map has every ordinal below count. A name that it lacks then has none of them.
func (m *Map) HasAll(count uint32) bool { return count <= m.completeBelow }

// CompleteBlocks returns how many blocks the map has in full, from the first on.
func (m *Map) CompleteBlocks() int { return int(m.completeBelow / BlockNames) }

// MissingBlocks returns the first few blocks in which the map lacks an ordinal below count.
func (m *Map) MissingBlocks(count uint32, most int) (numbers []uint32) {
	for number := m.completeBelow / BlockNames; number*BlockNames < count && len(numbers) < most; number++ {
		lines := min(count-number*BlockNames, BlockNames)
		wanted := uint32(uint64(1)<<lines - 1)
		if m.blocks[number].known&wanted != wanted {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// blockBytes is what a block takes in the Go map, which is partly empty.
const blockBytes = 64

// Bytes returns the heap that the map takes.
func (m *Map) Bytes() int64 { return m.dataBytes + int64(len(m.blocks))*blockBytes + m.index.bytes() }

// BytesFor estimates the heap of a whole dictionary, which has so many ordinals
// and so many names left. It takes those names to be like the ones in the map.
func (m *Map) BytesFor(ordinals uint32, names int) int64 {
	dataBytes := int64(names) * packedBytes
	if m.index.used > 0 {
		dataBytes = int64(names) * m.dataBytes / int64(m.index.used)
	}
	return dataBytes + int64(ordinals/BlockNames)*blockBytes + mostIndexBytes(names)
}

// Shrink forgets a quarter of the blocks. They are chosen at random, which takes no bookkeeping,
// and keeps most of a listing that is a little too long where the least recently used would keep none.
func (m *Map) Shrink() {
	keep := len(m.blocks) * 3 / 4
	kept := make(map[uint32]block, keep) // a Go map never gives its room back
	for number, b := range m.blocks {
		if len(kept) < keep {
			kept[number] = b
		} else {
			m.dataBytes -= b.heapBytes()
			m.completeBelow = min(m.completeBelow, number*BlockNames)
		}
	}
	m.blocks = kept
	m.index.keepOnly(func(ordinal uint32) bool { return kept[ordinal/BlockNames].known != 0 })
}
