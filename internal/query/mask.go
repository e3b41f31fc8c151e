package query

import (
	"hash/maphash"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store/read"
)

// Mask says which users of one page pass a filter. Nil lets everybody pass.
// It belongs to one reading, and is not safe for concurrent use; see kept.
//
// It is made of the cache's own bitmaps. Most warm answers need only its fingerprint and
// whether a few new users pass, so the groups are joined only when more is needed.
type Mask struct {
	// groups has first those that a user must be in, and then the others. There is at least one.
	groups []groupPage

	// These are worked out when they are first needed.
	joined *roaring.Bitmap
	words  dense
	hash   uint64
}

// groupPage is the members of one group in one page. Its bitmaps never change.
type groupPage struct {
	// most is most often the cache's bitmap, and others the few members that it lacks.
	most, others *roaring.Bitmap
	// hashOfMost is 0 unless the cache has it.
	hashOfMost uint64
	isExcept   bool
}

// nobody is a bitmap without users.
var nobody = roaring.New()

// groupPageOf takes the first part for most of the members.
func groupPageOf(parts bitpage.Parts, isExcept bool) groupPage {
	group := groupPage{most: nobody, others: nobody, isExcept: isExcept}
	if len(parts) > 0 {
		group.most = parts[0]
	}
	if len(parts) > 1 {
		group.others = bitpage.Union(parts[1:])
		if group.others.Intersects(group.most) {
			group.others = roaring.AndNot(group.others, group.most)
		}
	}
	return group
}

func (g groupPage) isEmpty() bool { return g.most.IsEmpty() && g.others.IsEmpty() }

func (g groupPage) members() *roaring.Bitmap {
	if g.others.IsEmpty() {
		return g.most
	}
	return roaring.Or(g.most, g.others)
}

// mostMaskPages bounds the groups of a mask, in multiples of [PageBytes].
const mostMaskPages = 3

// add gives the mask one more group. It joins them if they take much memory, since the cache may not keep them all.
func (m *Mask) add(group groupPage) {
	m.groups = append(m.groups, group)
	if len(m.groups) <= mostMaskPages {
		return
	}
	bytes := 0
	for _, group := range m.groups {
		bytes += HeapBytes(group.most, group.others)
	}
	if bytes > mostMaskPages*PageBytes {
		*m = Mask{groups: m.asOneGroup()}
	}
}

func (m *Mask) asOneGroup() []groupPage {
	return []groupPage{{most: m.users(), others: nobody, isExcept: m.excludes()}}
}

// excludes reports whether everybody passes who is in none of the groups.
func (m *Mask) excludes() bool { return m == nil || m.groups[0].isExcept }

// users returns those who pass, or if the mask excludes, those who do not. The bitmap never changes.
func (m *Mask) users() *roaring.Bitmap {
	if m == nil {
		return nobody
	}
	if m.joined != nil {
		return m.joined
	}
	m.joined = m.groups[0].members()
	for _, group := range m.groups[1:] {
		switch {
		case !group.isExcept:
			m.joined = roaring.And(m.joined, group.members())
		case group.isEmpty():
		case m.excludes():
			m.joined = roaring.Or(m.joined, group.members())
		default:
			m.joined = roaring.AndNot(m.joined, group.members())
		}
	}
	return m.joined
}

// kept returns a copy for a cached result. Queries that share it may call Apply and addChangesTo.
func (m *Mask) kept() *Mask {
	if m == nil {
		return nil
	}
	return &Mask{groups: m.asOneGroup(), joined: m.users(), hash: m.fingerprint()}
}

// addChangesTo adds those who pass only one of two masks of the same filter and page.
func (m *Mask) addChangesTo(changed *roaring.Bitmap, other *Mask) {
	if m.fingerprint() != other.fingerprint() {
		changed.Or(roaring.Xor(m.users(), other.users()))
	}
}

// Passes reports whether one user does.
func (m *Mask) Passes(offset uint32) bool {
	if m == nil {
		return true
	}
	for i := range m.groups {
		group := &m.groups[i]
		isMember := group.most.Contains(offset) || group.others.Contains(offset)
		if isMember == group.isExcept {
			return false
		}
	}
	return true
}

// letsNobodyPass reports whether a group that users must be in is empty.
func (m *Mask) letsNobodyPass() bool {
	return m != nil && slices.ContainsFunc(m.groups, func(group groupPage) bool { return !group.isExcept && group.isEmpty() })
}

func (m *Mask) letsEverybodyPass() bool {
	return m.excludes() && !slices.ContainsFunc(m.groups, func(group groupPage) bool { return !group.isEmpty() })
}

// Apply returns those of some users who pass. That may be the bitmap itself, which it does not change.
func (m *Mask) Apply(users *roaring.Bitmap) *roaring.Bitmap {
	switch {
	case m == nil:
		return users
	case !m.excludes():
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
	case m.excludes():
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

func (m *Mask) countOf(users *roaring.Bitmap) (count int) {
	const fewUsers = 256 // for whom it is not worth joining the groups
	all := int(users.GetCardinality())
	if m.joined != nil || len(m.groups) == 1 || all > fewUsers {
		return m.passing(all, int(users.AndCardinality(m.users())))
	}
	for offset := range roaring.Values(users) {
		if m.Passes(offset) {
			count++
		}
	}
	return count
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
	if m.excludes() {
		return users - inBitmap
	}
	return inBitmap
}

// maskSeed is random, so nobody can choose two groups whose masks have the same fingerprint.
var maskSeed = maphash.MakeSeed()

// fingerprint is a hash that differs if other users pass. It ties a cached result to its page's mask.
// Marks of those who are in a group already, which may come with every request, leave it as it is.
// So do the first new members for whom joining makes no difference, since another group keeps them out.
func (m *Mask) fingerprint() uint64 {
	if m == nil {
		return 0
	}
	if m.hash != 0 {
		return m.hash
	}
	var hash maphash.Hash
	hash.SetSeed(maskSeed)
	maphash.WriteComparable(&hash, len(m.groups))
	for _, group := range m.groups {
		if group.hashOfMost == 0 {
			group.hashOfMost = read.HashOf(group.most)
		}
		maphash.WriteComparable(&hash, group.isExcept)
		maphash.WriteComparable(&hash, group.hashOfMost)
	}
	for _, group := range m.groups {
		if group.others.IsEmpty() {
			continue
		}
		for offset := range roaring.Values(group.others) {
			if m.Passes(offset) != m.passesByMost(offset) {
				maphash.WriteComparable(&hash, offset)
			}
		}
	}
	m.hash = hash.Sum64()
	return m.hash
}

// passesByMost is [Mask.Passes] as if no group had others.
func (m *Mask) passesByMost(offset uint32) bool {
	return !slices.ContainsFunc(m.groups, func(group groupPage) bool { return group.most.Contains(offset) == group.isExcept })
}
