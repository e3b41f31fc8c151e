package connection

import (
	"iter"
	"strconv"

	"github.com/tidwall/btree"

	"github.com/rollcall/rollcall/internal/ident"
)

// userTree has a value for each of some users, in the order of a listing: small IDs ascending, and then the names.
// Unlike a map, it finds a listing's next page at once, and gives memory back as users leave. The zero value is empty.
type userTree[V any] struct {
	// The small IDs are kept apart, since the garbage collector then has nothing to read in them.
	small btree.Map[uint32, V]
	names btree.Map[string, V]
}

// comesAfter reports whether one user follows another in the order of a listing.
func comesAfter(id, other string) bool {
	small, isSmall := ident.Small(id)
	otherSmall, isOtherSmall := ident.Small(other)
	switch {
	case isSmall != isOtherSmall:
		return isOtherSmall
	case isSmall:
		return small > otherSmall
	default:
		return id > other
	}
}

func (t *userTree[V]) len() int { return t.small.Len() + t.names.Len() }

func (t *userTree[V]) get(id string) (value V, found bool) {
	if small, isSmall := ident.Small(id); isSmall {
		return t.small.Get(small)
	}
	return t.names.Get(id)
}

func (t *userTree[V]) has(id string) bool {
	_, found := t.get(id)
	return found
}

func (t *userTree[V]) set(id string, value V) {
	if small, isSmall := ident.Small(id); isSmall {
		t.small.Set(small, value)
	} else {
		t.names.Set(id, value)
	}
}

func (t *userTree[V]) delete(id string) {
	if small, isSmall := ident.Small(id); isSmall {
		t.small.Delete(small)
	} else {
		t.names.Delete(id)
	}
}

// after yields the users who follow one, or all of them for "". The tree must not change meanwhile.
func (t *userTree[V]) after(id string) iter.Seq[string] {
	return func(yield func(string) bool) {
		firstSmall, lastName := uint32(0), ""
		if small, isSmall := ident.Small(id); isSmall {
			firstSmall = small + 1
		} else if id != "" {
			firstSmall, lastName = ident.SmallLimit, id
		}
		wantsMore := true
		t.small.Ascend(firstSmall, func(small uint32, _ V) bool {
			wantsMore = yield(strconv.Itoa(int(small)))
			return wantsMore
		})
		if wantsMore {
			t.names.Ascend(lastName, func(name string, _ V) bool { return name == lastName || yield(name) })
		}
	}
}

// where returns the users whose values match.
func (t *userTree[V]) where(matches func(V) bool) (ids []string) {
	for small, value := range t.small.Scan {
		if matches(value) {
			ids = append(ids, strconv.Itoa(int(small)))
		}
	}
	for name, value := range t.names.Scan {
		if matches(value) {
			ids = append(ids, name)
		}
	}
	return ids
}

// userList is what a question needs of a userTree, whatever its values.
type userList interface {
	len() int
	has(id string) bool
	after(id string) iter.Seq[string]
}
