package store

import (
	"cmp"
	_ "embed"
	"slices"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store/namemap"
)

var (
	//go:embed lua/look_up.lua
	lookUpLua string
	//go:embed lua/rebuild_ordinals.lua
	rebuildOrdinalsLua string

	lookUpScript          = NewScript(VersionsLua, OrdinalsLua, lookUpLua)
	rebuildOrdinalsScript = NewScript(OrdinalsLua, rebuildOrdinalsLua)
)

const (
	// blockNames consecutive ordinals share one field of the names hash, a line each.
	blockNames = namemap.BlockNames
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

// DictionaryVersions is versions of one partition, all of which its dictionary must still have.
type DictionaryVersions []DictionaryVersion

// String gives "BLOCK:TAG ..." for a script: the block of names in which to look for each tag.
func (v DictionaryVersions) String() string {
	var text []byte
	for _, version := range v {
		if version.Count > 0 {
			text = strconv.AppendUint(text, uint64((version.Count-1)/blockNames), 10)
			text = append(text, ':')
			text = append(text, version.Tag...)
			text = append(text, ' ')
		}
	}
	return string(text)
}

// With adds a version unless it is there.
func (v DictionaryVersions) With(version DictionaryVersion) DictionaryVersions {
	if slices.Contains(v, version) {
		return v
	}
	return append(slices.Clip(v), version)
}

// ByCount orders versions by age.
func ByCount(a, b DictionaryVersion) int { return cmp.Compare(a.Count, b.Count) }

// Dictionary is the dictionary as one look-up saw it. Names that got their
// ordinal later count as having none, so that a user who is in a local
// snapshot and is flushed during the query is not counted twice.
// The zero value is a dictionary that nobody has looked at.
type Dictionary struct {
	partitions [bitpage.Partitions]partitionState
}

// partitionState is one partition of the dictionary as a look-up saw it.
type partitionState struct {
	versions     DictionaryVersions // one, unless the dictionary grew between the look-up's scripts
	eraseVersion string
	size         int
	erasing      bitpage.Pages
}

// Set records a lane of names as a script has found it. The stamp is its erase version and then its "reclaimed".
func (d *Dictionary) Set(lane bitpage.Lane, version DictionaryVersion, stamp string, erasing bitpage.Pages) {
	d.partitions[lane.Partition()] = partitionState{versions: DictionaryVersions{version}, eraseVersion: stamp, erasing: erasing}
}

// Has reports whether a lane of names has been looked at.
func (d *Dictionary) Has(lane bitpage.Lane) bool { return d.Versions(lane) != nil }

// Count returns how many of a lane's ordinals the dictionary knows.
func (d *Dictionary) Count(lane bitpage.Lane) uint32 {
	return d.partitions[lane.Partition()].oldest().Count
}

// Confirms reports whether the dictionary has every version of an earlier one, whose ordinals then mean the same.
// If not, only Redis can tell.
func (d *Dictionary) Confirms(earlier *Dictionary) bool {
	for i, partition := range &earlier.partitions {
		for _, version := range partition.versions {
			if version.Count > 0 && !slices.Contains(d.partitions[i].versions, version) {
				return false
			}
		}
	}
	return true
}

// Versions returns what scripts must check before they use the lane's ordinals. A nil dictionary asks nothing.
func (d *Dictionary) Versions(lane bitpage.Lane) DictionaryVersions {
	if d == nil || !lane.HoldsNames() {
		return nil
	}
	return d.partitions[lane.Partition()].versions
}

// LatestVersions says how far each partition had come. The ordinals below a version's
// count keep their names for as long as the dictionary has that version.
type LatestVersions [bitpage.Partitions]DictionaryVersion

// LatestVersions returns the version that each partition had when the look-up began.
// That is the oldest of those that the look-up has seen, since names may have been added during it.
func (d *Dictionary) LatestVersions() (latest LatestVersions) {
	for i := range latest {
		latest[i] = d.partitions[i].oldest()
	}
	return latest
}

func (p partitionState) oldest() DictionaryVersion {
	if len(p.versions) == 0 {
		return DictionaryVersion{}
	}
	return slices.MinFunc(p.versions, ByCount)
}

// Split divides a page of names into the ordinals that its partition had handed out, and the later ones.
func (l *LatestVersions) Split(page bitpage.Page, offsets *roaring.Bitmap) (below, beyond *roaring.Bitmap) {
	return splitAt(l[page.Lane.Partition()], page, offsets)
}

// GrewIn reports whether the page has ordinals that were handed out since earlier.
func (l *LatestVersions) GrewIn(page bitpage.Page, earlier *LatestVersions) bool {
	if !page.Lane.HoldsNames() {
		return false
	}
	from, to := earlier[page.Lane.Partition()].Count, l[page.Lane.Partition()].Count
	return from < to && from < page.Base()+bitpage.Bits
}

func splitAt(version DictionaryVersion, page bitpage.Page, offsets *roaring.Bitmap) (below, beyond *roaring.Bitmap) {
	cut := max(version.Count, page.Base()) - page.Base()
	if offsets == nil || offsets.IsEmpty() || offsets.Maximum() < cut {
		return offsets, nil
	}
	below, beyond = offsets.Clone(), offsets.Clone()
	below.RemoveRange(uint64(cut), bitpage.Bits)
	beyond.RemoveRange(0, uint64(cut))
	return below, beyond
}

// Dictionary returns a dictionary that makes scripts check these versions.
func (l *LatestVersions) Dictionary() Dictionary {
	var d Dictionary
	for i, version := range l {
		d.partitions[i].versions = DictionaryVersions{version}
	}
	return d
}

// Mask returns those of a page's users whom the dictionary knows and is not erasing.
func (d *Dictionary) Mask(page bitpage.Page, users *roaring.Bitmap) *roaring.Bitmap {
	if !page.Lane.HoldsNames() {
		return users
	}
	partition := &d.partitions[page.Lane.Partition()]
	users, _ = splitAt(partition.oldest(), page, users)
	if partition.erasing[page] != nil {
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
	return d.partitions[lane.Partition()].eraseVersion == other.partitions[lane.Partition()].eraseVersion
}

// NameBytes is about how much of Redis's memory a name of some length takes.
func NameBytes(length int) int64 { return 58 + 2*int64(length) }
