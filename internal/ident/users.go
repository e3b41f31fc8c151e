package ident

import (
	"maps"

	"github.com/RoaringBitmap/roaring/v2"
)

// Users is a set of IDs as the app gave them, before any dictionary look-up.
// The zero value is empty. It is safe for concurrent reads.
type Users struct {
	Small roaring.Bitmap
	Names map[string]struct{}

	nameBytes int64
}

// UsersOf returns the set of the given valid IDs.
func UsersOf(ids ...string) *Users {
	users := &Users{}
	for _, id := range ids {
		if small, ok := Small(id); ok {
			users.Small.Add(small)
		} else {
			users.AddName(id)
		}
	}
	return users
}

// AddName retains name and reports whether it is new to the set.
func (u *Users) AddName(name string) bool {
	if _, known := u.Names[name]; known {
		return false
	}
	if u.Names == nil {
		u.Names = map[string]struct{}{}
	}
	u.Names[name] = struct{}{}
	u.nameBytes += NameHeapBytes(name)
	return true
}

// Has reports whether id is in the set.
func (u *Users) Has(id string) bool {
	if small, ok := Small(id); ok {
		return u.Small.Contains(small)
	}
	_, known := u.Names[id]
	return known
}

// Len returns the number of users.
func (u *Users) Len() int { return int(u.Small.GetCardinality()) + len(u.Names) }

// Or adds the users of other.
func (u *Users) Or(other *Users) {
	// Not in place, where roaring would keep twice the room that HeapBytes counts.
	u.Small = *roaring.Or(&u.Small, &other.Small)
	for name := range other.Names {
		u.AddName(name)
	}
}

// Without returns a new set of the users that are not in other.
func (u *Users) Without(other *Users) *Users {
	left := &Users{Small: *roaring.AndNot(&u.Small, &other.Small)}
	for name := range u.Names {
		if _, gone := other.Names[name]; !gone {
			left.AddName(name)
		}
	}
	return left
}

// Clone returns an independent copy.
func (u *Users) Clone() *Users {
	return &Users{Small: *u.Small.Clone(), Names: maps.Clone(u.Names), nameBytes: u.nameBytes}
}

// HeapBytes estimates the heap that the set holds on to.
func (u *Users) HeapBytes() int64 {
	const emptyMapBytes = 200
	bytes := BitmapHeapBytes(&u.Small) + u.nameBytes
	if u.Names != nil {
		bytes += emptyMapBytes
	}
	return bytes
}

// NameHeapBytes estimates the heap of one name that is a key of a map.
func NameHeapBytes(name string) int64 {
	const mapSlotBytes, sizeClass = 40, 16
	return int64(mapSlotBytes + (len(name)+sizeClass-1)/sizeClass*sizeClass)
}

// BitmapHeapBytes estimates a bitmap's heap. Roaring's own GetSizeInBytes
// leaves out headers and spare capacity, which dominate in sparse bitmaps.
func BitmapHeapBytes(bitmap *roaring.Bitmap) int64 {
	const headerBytes, containerBytes, arrayValueBytes = 128, 64, 3
	stats := bitmap.Stats()
	return int64(headerBytes + stats.Containers*containerBytes +
		stats.ArrayContainerValues*arrayValueBytes + stats.BitmapContainerBytes + stats.RunContainerBytes)
}
