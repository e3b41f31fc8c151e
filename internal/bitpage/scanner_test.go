package bitpage

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestAScannerTakesWhatWasAppendedAndFailsOnAnyLess(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 2))
		number, text, offsets := random.Uint64()>>(seed%65), strings.Repeat("\x80", random.IntN(200)), OffsetsOf(fewUsers(random))
		value := string(AppendOffsets(AppendText(binary.AppendUvarint(nil, number), text), offsets))

		in := Scanner{Rest: value + "rest"}
		if in.Number() != number || in.Text(1) != text || in.Offsets() != offsets || in != (Scanner{Rest: "rest"}) {
			t.Fatalf("seed %d: %q did not round-trip, and left %+v", seed, value, in)
		}
		for cut := range len(value) {
			in := Scanner{Rest: value[:cut]}
			// Nothing may be left, since callers loop until then.
			_, _, _ = in.Number(), in.Text(1), in.Offsets()
			if in != (Scanner{Failed: true}) {
				t.Fatalf("seed %d: cut to %d of %d bytes, the scanner is %+v", seed, cut, len(value), in)
			}
		}
	}
}

func TestAScannerRefusesACountWhoseBytesOverflow(t *testing.T) {
	for _, count := range []uint64{math.MaxUint64, 1 << 63, math.MaxUint64/OffsetBytes + 1} {
		in := Scanner{Rest: string(binary.AppendUvarint(nil, count)) + "abc"}
		if text := in.Text(OffsetBytes); text != "" || !in.Failed {
			t.Errorf("%d items: got %q and %+v", count, text, in)
		}
	}
}

func TestAScannerStaysFailed(t *testing.T) {
	in := Scanner{Rest: string(AppendOffsets(AppendOffsets(nil, "\xff\xff\xff"), "\x00\x00\x01"))}
	_, _ = in.Offsets(), in.Offsets()
	if !in.Failed {
		t.Error("good offsets made up for the bad ones before them")
	}
}
