package write

import (
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
)

const (
	// minGrowthUsers is how many users a page must have in a flush for them to be counted. A page that
	// grows more slowly comes to no great size before the next fold.
	minGrowthUsers = 8
	// At most mostGrowingPages are counted, in 2 MiB. Every growthPeriod they make room for others.
	mostGrowingPages = 4096
	growthPeriod     = 5 * time.Minute
)

// growth counts the users whom this process has lately sent to sheets, for the pages that grow fast.
// A fold finds the pages that have become busy, but the next one may be minutes away.
type growth struct {
	pages map[pageOnDay]*userCount
	since time.Time
}

// userCount counts users by a bit each. Some share a bit, so the count is a little low but never high,
// however often a user comes or a flush is sent again.
type userCount struct {
	seen  [64]uint64
	users int
}

// add takes in a page's users of one flush, and reports whether the page has had enough to be busy.
func (g *growth) add(page pageOnDay, users *roaring.Bitmap, now time.Time) (isBusy bool) {
	if users.GetCardinality() < minGrowthUsers {
		return false
	}
	if now.Sub(g.since).Abs() >= growthPeriod {
		*g = growth{pages: map[pageOnDay]*userCount{}, since: now}
	}
	count := g.pages[page]
	if count == nil {
		if len(g.pages) == mostGrowingPages {
			return false
		}
		count = &userCount{}
		g.pages[page] = count
	}
	users.Iterate(func(offset uint32) bool {
		const goldenRatio, hashBits = 0x9e3779b1, 12
		hash := offset * goldenRatio >> (32 - hashBits)
		word, bit := &count.seen[hash/64], uint64(1)<<(hash%64)
		if *word&bit == 0 {
			*word |= bit
			count.users++
		}
		return true
	})
	return count.users >= bitpage.BusyUsers
}
