package query

import (
	"weak"

	"github.com/RoaringBitmap/roaring/v2"
)

// knownMask is what live views keep of a page's mask from one check to the next.
//
// It keeps no large bitmap in memory. Those belong to the cache, so the masks of a thousand filters stay within its
// budget. If a group has changed and its earlier bitmap is gone, the views check all their users again.
type knownMask struct {
	fingerprint uint64
	groups      []knownGroup
}

// knownGroup stands for a [groupPage].
type knownGroup struct {
	most, others borrowedBitmap
	isExcept     bool
}

// borrowedBitmap is a bitmap that is there for as long as something else holds it, or for good if it is small.
type borrowedBitmap struct {
	small *roaring.Bitmap
	large weak.Pointer[roaring.Bitmap]
}

func borrow(users *roaring.Bitmap) borrowedBitmap {
	const fewUsers = 256
	if users.GetCardinality() <= fewUsers {
		return borrowedBitmap{small: users}
	}
	return borrowedBitmap{large: weak.Make(users)}
}

// get returns nil if the bitmap is gone.
func (b borrowedBitmap) get() *roaring.Bitmap {
	if b.small != nil {
		return b.small
	}
	return b.large.Value()
}

func knownMaskOf(mask *Mask) knownMask {
	known := knownMask{fingerprint: mask.fingerprint(), groups: make([]knownGroup, len(mask.groups))}
	for i, group := range mask.groups {
		known.groups[i] = knownGroup{most: borrow(group.most), others: borrow(group.others), isExcept: group.isExcept}
	}
	return known
}

// mask returns the mask again, if all its bitmaps are still there.
func (k knownMask) mask() (_ *Mask, isThere bool) {
	groups := make([]groupPage, len(k.groups))
	for i, group := range k.groups {
		groups[i] = groupPage{most: group.most.get(), others: group.others.get(), isExcept: group.isExcept}
		if groups[i].most == nil || groups[i].others == nil {
			return nil, false
		}
	}
	return &Mask{groups: groups}, true
}
