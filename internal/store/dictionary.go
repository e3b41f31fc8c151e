package store

import (
	"cmp"
	_ "embed"
	"slices"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
)

var (
	//go:embed lua/look_up.lua
	lookUpLua string
	//go:embed lua/rebuild_ordinals.lua
	rebuildOrdinalsLua string
	//go:embed lua/names.lua
	namesLua string

	lookUpScript          = NewScript(VersionsLua, OrdinalsLua, lookUpLua)
	rebuildOrdinalsScript = NewScript(OrdinalsLua, rebuildOrdinalsLua)
	namesScript           = NewScript(VersionsLua, namesLua)
)

const (
	// blockNames consecutive ordinals share one field of the names hash, a line each.
	blockNames = 32
	// maxBlockBytes is a block of the longest names, each with a tag.
	maxBlockBytes = blockNames * (ident.MaxIDBytes + 12)
)

// DictionaryVersion identifies the dictionary of one partition when it had handed out
// Count ordinals. A failover can take the newest ordinals back and give them
// to others, but not without losing Tag.
type DictionaryVersion struct {
	Count uint32 `json:"n,omitempty"`
	Tag   string `json:"t,omitempty"`
}

// DictionaryVersions must all hold.
type DictionaryVersions []DictionaryVersion

func (p DictionaryVersions) String() string {
	var text []byte
	for _, proof := range p {
		if proof.Count > 0 {
			text = strconv.AppendUint(text, uint64((proof.Count-1)/blockNames), 10)
			text = append(append(append(text, ':'), proof.Tag...), ' ')
		}
	}
	return string(text)
}

// With adds a proof unless it is there.
func (p DictionaryVersions) With(proof DictionaryVersion) DictionaryVersions {
	if slices.Contains(p, proof) {
		return p
	}
	return append(slices.Clip(p), proof)
}

// ByCount orders proofs by age.
func ByCount(a, b DictionaryVersion) int { return cmp.Compare(a.Count, b.Count) }

// Dictionary is the dictionary as one look-up saw it. Names that got their
// ordinal later count as having none, so that a user who is in a local
// snapshot and is flushed during the query is not counted twice.
// The zero value is a dictionary that nobody has looked at.
type Dictionary struct {
	partitions [bitpage.Partitions]partitionView
}

type partitionView struct {
	proofs  DictionaryVersions // one, unless the dictionary grew between the look-up's scripts
	erased  string
	size    int
	erasing bitpage.Pages
}

// DictionaryVersions returns what scripts must check before they use the lane's ordinals. A nil dictionary asks nothing.
func (d *Dictionary) Versions(lane bitpage.Lane) DictionaryVersions {
	if d == nil || !lane.HoldsNames() {
		return nil
	}
	return d.partitions[lane.Partition()].proofs
}

// LatestVersions says how far each partition had come. Ordinals below a horizon
// keep their names for as long as it can be proven.
type LatestVersions [bitpage.Partitions]DictionaryVersion

// LatestVersions returns the dictionary's horizons.
func (d *Dictionary) LatestVersions() (horizons LatestVersions) {
	for i := range horizons {
		horizons[i] = d.partitions[i].horizon()
	}
	return horizons
}

func (p partitionView) horizon() DictionaryVersion {
	if len(p.proofs) == 0 {
		return DictionaryVersion{}
	}
	return slices.MinFunc(p.proofs, ByCount)
}

// Split divides a page of names at its partition's horizon.
func (h *LatestVersions) Split(page bitpage.Page, offsets *roaring.Bitmap) (below, beyond *roaring.Bitmap) {
	return splitAt(h[page.Lane.Partition()], page, offsets)
}

// GrewIn reports whether the page has ordinals that were handed out since earlier.
func (h *LatestVersions) GrewIn(page bitpage.Page, earlier *LatestVersions) bool {
	if !page.Lane.HoldsNames() {
		return false
	}
	from, to := earlier[page.Lane.Partition()].Count, h[page.Lane.Partition()].Count
	return from < to && from < page.Base()+bitpage.Bits
}

func splitAt(horizon DictionaryVersion, page bitpage.Page, offsets *roaring.Bitmap) (below, beyond *roaring.Bitmap) {
	cut := max(horizon.Count, page.Base()) - page.Base()
	if offsets == nil || offsets.IsEmpty() || offsets.Maximum() < cut {
		return offsets, nil
	}
	below, beyond = offsets.Clone(), offsets.Clone()
	below.RemoveRange(uint64(cut), bitpage.Bits)
	beyond.RemoveRange(0, uint64(cut))
	return below, beyond
}

// Dictionary returns a dictionary that requires the horizons to be proven.
func (h *LatestVersions) Dictionary() Dictionary {
	var d Dictionary
	for i, proof := range h {
		d.partitions[i].proofs = DictionaryVersions{proof}
	}
	return d
}

// Mask returns those of a page's users whom the dictionary knows and is not erasing.
func (d *Dictionary) Mask(page bitpage.Page, users *roaring.Bitmap) *roaring.Bitmap {
	if !page.Lane.HoldsNames() {
		return users
	}
	partition := &d.partitions[page.Lane.Partition()]
	if users, _ = splitAt(partition.horizon(), page, users); partition.erasing[page] != nil {
		return roaring.AndNot(users, partition.erasing[page])
	}
	return users
}

// Erasing returns the lane's ordinals that have lost their name but may still be in pages.
func (d *Dictionary) Erasing(lane bitpage.Lane) bitpage.Pages {
	return d.partitions[lane.Partition()].erasing
}

// Size returns the number of names.
func (d *Dictionary) Size() (names int) {
	for _, partition := range d.partitions {
		names += partition.size
	}
	return names
}

// SameErasures reports whether no user of the lane was erased or reclaimed between the two look-ups.
func (d *Dictionary) SameErasures(other *Dictionary, lane bitpage.Lane) bool {
	return d.partitions[lane.Partition()].erased == other.partitions[lane.Partition()].erased
}

// NameBytes is about how much of Redis's memory a name of some length takes.
func NameBytes(length int) int64 { return 58 + 2*int64(length) }
