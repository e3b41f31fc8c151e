package query

import (
	"hash/maphash"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
)

// Mask says which users of one page pass a filter. Nil lets everybody pass.
// It belongs to one reading, and is not safe for concurrent use; see kept.
type Mask struct {
	// members is those who pass, or with excludes those who do not. The cache may have the same bitmap.
	members  *roaring.Bitmap
	excludes bool
	// without, unless it is nil, is those of the members who do not pass after all. They are most often
	// a few staff among many customers, and a warm count need not copy all the others to take them out.
	without *roaring.Bitmap

	// These are worked out when they are first needed.
	rest  *roaring.Bitmap
	words dense
	hash  uint64
}

// leaveOut makes some users fail.
func (m *Mask) leaveOut(users *roaring.Bitmap) {
	switch {
	case users.IsEmpty():
	case m.excludes:
		m.members = roaring.Or(m.members, users)
	case m.without == nil:
		m.without = roaring.And(m.members, users)
	default:
		m.without.Or(roaring.And(m.members, users))
	}
}

// users returns the members who are left.
func (m *Mask) users() *roaring.Bitmap {
	if m.without == nil {
		return m.members
	}
	if m.rest == nil {
		m.rest = roaring.AndNot(m.members, m.without)
	}
	return m.rest
}

// nobody is the users of a mask that lets nobody pass.
var nobody = roaring.New()

// Users returns those who pass, or if excludes is set, those who do not. The bitmap never changes, and may be kept.
func (m *Mask) Users() (users *roaring.Bitmap, excludes bool) {
	if m == nil {
		return nobody, true
	}
	return m.users(), m.excludes
}

// kept returns a copy for a cached result. Queries that share it may call Users and Apply.
func (m *Mask) kept() *Mask {
	if m == nil {
		return nil
	}
	return &Mask{members: m.users(), excludes: m.excludes}
}

// addChangesTo adds those who pass only one of two masks of the same filter and page.
func (m *Mask) addChangesTo(changed *roaring.Bitmap, other *Mask) {
	users, _ := m.Users()
	otherUsers, _ := other.Users()
	if users != otherUsers && !users.Equals(otherUsers) {
		changed.Or(roaring.Xor(users, otherUsers))
	}
}

// Passes reports whether one user does.
func (m *Mask) Passes(offset uint32) bool {
	if m == nil {
		return true
	}
	return m.members.Contains(offset) != m.excludes && (m.without == nil || !m.without.Contains(offset))
}

func (m *Mask) letsNobodyPass() bool {
	if m == nil || m.excludes {
		return false
	}
	return m.members.IsEmpty() || (m.without != nil && m.without.GetCardinality() == m.members.GetCardinality())
}

// Apply returns those of some users who pass. That may be the bitmap itself, which it does not change.
func (m *Mask) Apply(users *roaring.Bitmap) *roaring.Bitmap {
	switch {
	case m == nil:
		return users
	case !m.excludes:
		return roaring.And(users, m.users())
	case users.Intersects(m.users()):
		return roaring.AndNot(users, m.users())
	default:
		return users
	}
}

// applyToEach replaces each of some bitmaps by those of its users who pass, and returns the slice.
func (m *Mask) applyToEach(each []*roaring.Bitmap) []*roaring.Bitmap {
	for i, users := range each {
		each[i] = m.Apply(users)
	}
	return each
}

// ApplyToFew is [Mask.Apply] for users from a sheet.
func (m *Mask) ApplyToFew(users bitpage.Offsets) bitpage.Offsets {
	switch {
	case m == nil:
		return users
	case m.excludes:
		return users.Except(m.users())
	default:
		return users.Among(m.users())
	}
}

// Count returns how many users of some parts pass, without making a bitmap of them.
func (m *Mask) Count(parts bitpage.Parts) int {
	if m == nil || len(parts) == 0 {
		return bitpage.UnionSize(parts)
	}
	count := m.countOf(parts[0])
	if len(parts) > 1 { // the first is most often far the largest, and is not worth copying
		count += m.countOf(roaring.AndNot(bitpage.Union(parts[1:]), parts[0]))
	}
	return count
}

func (m *Mask) countOf(users *roaring.Bitmap) int {
	inBitmap := users.AndCardinality(m.members)
	if m.without != nil {
		inBitmap -= users.AndCardinality(m.without)
	}
	return m.passing(int(users.GetCardinality()), int(inBitmap))
}

// CountFew is [Mask.Count] for users from a sheet. It is made for the thousands of events of a page.
func (m *Mask) CountFew(users bitpage.Offsets) int {
	if m == nil {
		return users.Len()
	}
	return m.passing(users.Len(), users.CountIn(m.denseUsers()))
}

// countDense is [Mask.Count] for users who have room for a whole page.
func (m *Mask) countDense(users dense) int {
	all := inBoth(users, users)
	if m == nil {
		return all
	}
	return m.passing(all, inBoth(m.denseUsers(), users))
}

func (m *Mask) denseUsers() dense {
	if m.words == nil {
		m.words.set(m.users(), wordsFor(m.users()))
	}
	return m.words
}

// passing returns how many of some users pass, given how many of them the mask's bitmap has.
func (m *Mask) passing(users, inBitmap int) int {
	if m.excludes {
		return users - inBitmap
	}
	return inBitmap
}

// maskSeed is random, so nobody can choose two groups whose masks have the same fingerprint.
var maskSeed = maphash.MakeSeed()

// fingerprint is a hash of who passes, by which a cached result is tied to its page's mask.
// Marks of those who are in a group already, which may come with every request, leave it as it is.
func (m *Mask) fingerprint() uint64 {
	if m == nil {
		return 0
	}
	if m.hash == 0 {
		var hash maphash.Hash
		hash.SetSeed(maskSeed)
		maphash.WriteComparable(&hash, m.excludes)
		_, _ = m.members.WriteTo(&hash) // a hash takes every write
		if m.without != nil {
			_, _ = m.without.WriteTo(&hash)
		}
		m.hash = hash.Sum64()
	}
	return m.hash
}
