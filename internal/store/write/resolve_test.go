package write

import (
	"strconv"
	"testing"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
)

func TestTheNameCacheKeepsTheNamesInUseAndDropsTheRest(t *testing.T) {
	var cache nameCache
	regular := bitpage.Bit{Offset: 7}
	cache.put("regular", regular)
	cache.put("once", bitpage.Bit{Offset: 8})
	for i := range 3 * nameGenerationBytes / ident.NameHeapBytes("0") {
		cache.put(strconv.FormatInt(i, 10), bitpage.Bit{})
		if bit, known := cache.get("regular"); !known || bit != regular {
			t.Fatalf("after %d other names, the one in use is at %v, %t", i+1, bit, known)
		}
	}
	if _, known := cache.get("once"); known {
		t.Error("a name that was used once has outlived two generations")
	}
}
