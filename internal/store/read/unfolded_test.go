package read

import (
	"fmt"
	"testing"

	"github.com/rollcall/rollcall/internal/store/journal"
)

func TestUnfoldedChangesTakeLittleMoreThanTheirRecordsAndNothingOnceFolded(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	held := func() (bytes int) {
		for i := range c.follower.unfolded.slots {
			bytes += c.follower.unfolded.slots[i].encoded.Cap()
		}
		return bytes
	}
	const records = 20
	var logged []byte
	for n := 1; n <= records; n++ {
		var changes []journal.Change
		for tenant := range 500 {
			changes = append(changes, unfolded(adding(fmt.Sprint("tenant:", tenant), uint32(n))))
			logged = changes[tenant].AppendTo(logged)
		}
		c.follow(readOf(nthRecord(n, changes...)))
	}
	if held() > 2*len(logged) {
		t.Errorf("%d bytes of changes take %d", len(logged), held())
	}
	c.follow(restartAt(position(records)))
	if held() > 0 {
		t.Errorf("%d bytes are left after the fold", held())
	}
}

func TestASheetThatNobodyAsksForStopsCollectingChanges(t *testing.T) {
	c := newCacheRig(t, 16<<20)
	c.loadPage(sheetOf(active), 1)
	users := make([]uint32, 900)
	for i := range users {
		users[i] = uint32(i)
	}
	for n := 1; n <= 100; n++ {
		c.follow(readOf(nthRecord(n, unfolded(adding("active", users...)))))
		if err := checkAccounts(c.cache); err != nil {
			t.Fatal(err)
		}
	}
	c.wantNoPage(sheetOf(active))
	if c.cache.bytes > 1000 {
		t.Errorf("the cache still holds %d bytes", c.cache.bytes)
	}
}
