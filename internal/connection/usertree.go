package connection

import (
	"iter"
	"strconv"

	"github.com/tidwall/btree"

	"github.com/rollcall/rollcall/internal/ident"
)

// userTree has a value for each of some users, in the order of a listing: small IDs ascending, and then the names.
// Unlike a map, it finds a listing's next page at once, and gives memory back as users leave.
type userTree[V any] struct{ tree *btree.BTreeG[treeItem[V]] }

type treeItem[V any] struct {
	name  string
	small uint32 // ident.SmallLimit for a name
	value V
}

func newUserTree[V any]() userTree[V] {
	less := func(a, b treeItem[V]) bool { return a.small < b.small || (a.small == b.small && a.name < b.name) }
	return userTree[V]{btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}
}

func itemOf[V any](id string, value V) treeItem[V] {
	if small, isSmall := ident.Small(id); isSmall {
		return treeItem[V]{small: small, value: value}
	}
	return treeItem[V]{name: id, small: ident.SmallLimit, value: value}
}

func (i treeItem[V]) id() string {
	if i.small == ident.SmallLimit {
		return i.name
	}
	return strconv.Itoa(int(i.small))
}

func (t userTree[V]) len() int { return t.tree.Len() }

func (t userTree[V]) get(id string) (value V, found bool) {
	item, found := t.tree.Get(itemOf(id, value))
	return item.value, found
}

func (t userTree[V]) has(id string) bool {
	_, found := t.get(id)
	return found
}

func (t userTree[V]) set(id string, value V) { t.tree.Set(itemOf(id, value)) }

func (t userTree[V]) delete(id string) {
	var none V
	t.tree.Delete(itemOf(id, none))
}

// after yields the users who follow one, or all of them for "". The tree must not change meanwhile.
func (t userTree[V]) after(id string) iter.Seq[string] {
	return func(yield func(string) bool) {
		var start treeItem[V]
		if id != "" {
			start = itemOf(id, start.value)
		}
		t.tree.Ascend(start, func(item treeItem[V]) bool {
			next := item.id()
			return next == id || yield(next)
		})
	}
}

// where returns the users whose values match.
func (t userTree[V]) where(matches func(V) bool) (ids []string) {
	t.tree.Scan(func(item treeItem[V]) bool {
		if matches(item.value) {
			ids = append(ids, item.id())
		}
		return true
	})
	return ids
}

// userList is what a question needs of a userTree, whatever its values.
type userList interface {
	len() int
	has(id string) bool
	after(id string) iter.Seq[string]
}
