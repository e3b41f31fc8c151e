package namemap

import (
	"encoding/binary"
	"math/bits"

	"github.com/rollcall/rollcall/internal/ident"
)

// BlockNames consecutive ordinals share a block, here and in Redis. An ordinal's place in its block is its line.
const BlockNames = 32

const (
	packedBytes = 16
	endBytes    = 2
)

// block is the names of some lines of one block. It never changes.
type block struct {
	// known has a bit for each line that the block holds, and packed for those among them that [ident.Pack] takes.
	known, packed uint32
	// data has the packed names, then for each other name where its text ends, and then those texts.
	data string
}

func (b block) has(line uint32) bool      { return b.known&(1<<line) != 0 }
func (b block) isPacked(line uint32) bool { return b.packed&(1<<line) != 0 }

// linesBefore counts the lines of a set that come before one.
func linesBefore(lines, line uint32) int { return bits.OnesCount32(lines & (1<<line - 1)) }

// packedData is the stored form of a line that is packed.
func (b block) packedData(line uint32) string {
	at := packedBytes * linesBefore(b.packed, line)
	return b.data[at : at+packedBytes]
}

func (b block) packedAt(line uint32) ident.PackedID {
	data := b.packedData(line)
	return ident.PackedID{
		First:  binary.LittleEndian.Uint64([]byte(data[:8])),
		Second: binary.LittleEndian.Uint64([]byte(data[8:])),
	}
}

// textAt returns the name of a line that is known but not packed.
func (b block) textAt(line uint32) string {
	lines := b.known &^ b.packed
	ends := b.data[packedBytes*bits.OnesCount32(b.packed):]
	texts := ends[endBytes*bits.OnesCount32(lines):]
	endOf := func(i int) uint16 { return binary.LittleEndian.Uint16([]byte(ends[endBytes*i : endBytes*(i+1)])) }
	i := linesBefore(lines, line)
	if i == 0 {
		return texts[:endOf(0)]
	}
	return texts[endOf(i-1):endOf(i)]
}

// with returns a block that also has the added lines, whose names are given.
func (b block) with(added uint32, names *[BlockNames]string) block {
	grown := block{known: b.known | added, packed: b.packed}
	// These stay on the stack, unless the names are long.
	packed := make([]byte, 0, BlockNames*packedBytes)
	ends := make([]byte, 0, BlockNames*endBytes)
	texts := make([]byte, 0, BlockNames*64)
	for lines := grown.known; lines != 0; lines &= lines - 1 {
		line := uint32(bits.TrailingZeros32(lines))
		if b.isPacked(line) {
			packed = append(packed, b.packedData(line)...)
			continue
		}
		name := names[line]
		if b.has(line) {
			name = b.textAt(line)
		}
		if id, isPacked := ident.Pack(name); isPacked {
			grown.packed |= 1 << line
			packed = binary.LittleEndian.AppendUint64(packed, id.First)
			packed = binary.LittleEndian.AppendUint64(packed, id.Second)
		} else {
			texts = append(texts, name...)
			ends = binary.LittleEndian.AppendUint16(ends, uint16(len(texts)))
		}
	}
	grown.data = string(packed) + string(ends) + string(texts)
	return grown
}

// heapBytes allows for the allocator's rounding, which packed names mostly escape.
func (b block) heapBytes() int64 {
	otherBytes := len(b.data) - packedBytes*bits.OnesCount32(b.packed)
	return int64(len(b.data) + otherBytes/12)
}
