package store

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2"
	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var (
	lookUpScript          = redisrun.NewScript(Lua(luaFiles, "proofs", "ordinals", "look_up"))
	rebuildOrdinalsScript = redisrun.NewScript(Lua(luaFiles, "ordinals", "rebuild_ordinals"))
	namesScript           = redisrun.NewScript(Lua(luaFiles, "proofs", "names"))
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

// LookUp returns the places of those names that have one, and creates none.
// It fails with redisrun.Stale if the ordinals of an earlier dictionary have
// changed their meaning.
func (s *Store) LookUp(ctx context.Context, names []string, earlier ...Dictionary) (Dictionary, map[string]bitpage.Bit, error) {
	var required [bitpage.Partitions]DictionaryVersions
	for _, d := range earlier {
		for i, partition := range d.partitions {
			required[i] = append(required[i], partition.proofs...)
		}
	}
	found := s.LookUpEach(ctx, names, required)
	for _, err := range found.Errs {
		if err != nil {
			return Dictionary{}, nil, err
		}
	}
	horizons := found.Dictionary.LatestVersions()
	for name, bit := range found.Bits {
		if bit.Page.Base()+bit.Offset >= horizons[bit.Page.Lane.Partition()].Count {
			delete(found.Bits, name)
		}
	}
	return found.Dictionary, found.Bits, nil
}

// LookedUp is the places of some names, and for each partition why it has none, if it failed.
type LookedUp struct {
	Dictionary Dictionary
	Bits       map[string]bitpage.Bit
	Errs       [bitpage.Partitions]error
	// Reclaiming is the lanes in which a name may be about to lose its place.
	Reclaiming bitpage.LaneSet
}

// LookUpEach asks every partition, also those without a name to find.
func (s *Store) LookUpEach(ctx context.Context, names []string, required [bitpage.Partitions]DictionaryVersions) LookedUp {
	found := LookedUp{Bits: make(map[string]bitpage.Bit, len(names))}
	runs := SplitNames(names)
	calls := make([]redisrun.Call, len(runs))
	for i, run := range runs {
		keys := []string{s.Keys.State(run.Lane), s.Keys.Names(run.Lane), s.Keys.Ordinals(run.Lane), s.Keys.Erasing(run.Lane), s.Keys.Reclaiming(run.Lane)}
		calls[i] = lookUpScript.Call(keys, redisrun.AppendPointers([]any{required[run.Lane.Partition()].String()}, run.Names)...)
		calls[i].ReplyBytes = len(run.Names) * OrdinalBytes
	}
	for i, result := range s.Redis.Run(ctx, calls...) {
		if redisrun.CauseOf(result.Err) == redisrun.NoOrdinals && s.rebuildOrdinals(ctx, runs[i].Lane) == nil {
			result = s.Redis.Run(ctx, calls[i])[0]
		}
		partition := runs[i].Lane.Partition()
		view := &found.Dictionary.partitions[partition]
		var erasing []int64
		var reclaiming bool
		proof, err := runs[i].Scan(result, found.Bits, &view.erased, &view.size, &erasing, &reclaiming)
		if err != nil {
			found.Errs[partition] = err
			continue
		}
		if reclaiming {
			found.Reclaiming |= runs[i].Lane.Set()
		}
		view.proofs, view.erasing = view.proofs.With(proof), bitpage.Pages{}
		for _, ordinal := range erasing {
			view.erasing.Add(bitpage.BitIn(runs[i].Lane, uint32(ordinal)))
		}
	}
	return found
}

// rebuildOrdinals puts back a lane's ordinals from its names. Without them, a known user would get a second place.
func (s *Store) rebuildOrdinals(ctx context.Context, lane bitpage.Lane) error {
	c := rebuildOrdinalsScript.Call([]string{s.Keys.State(lane), s.Keys.Names(lane), s.Keys.Ordinals(lane), s.Keys.Erasing(lane)})
	total := 0
	for isDone := false; !isDone; {
		var restored int
		if err := s.Redis.RunOne(ctx, c, &isDone, &restored); err != nil {
			return err
		}
		total += restored
	}
	if total > 0 {
		s.Log.Warn("a part of the dictionary was lost, and has been rebuilt from the names", zap.String("key", s.Keys.Ordinals(lane)), zap.Int("names", total))
	}
	return nil
}

// NameBytes is about how much of Redis's memory a name of some length takes.
func NameBytes(length int) int64 { return 58 + 2*int64(length) }

// OrdinalBytes is an ordinal in a reply.
const OrdinalBytes = 12

// NameRun is names of one lane for one script.
type NameRun struct {
	Lane  bitpage.Lane
	Names []string
}

// SplitNames returns at least one run for each partition.
func SplitNames(names []string) []NameRun {
	var byPartition [bitpage.Partitions][]string
	for _, name := range names {
		partition := bitpage.NameLane(name).Partition()
		byPartition[partition] = append(byPartition[partition], name)
	}
	var runs []NameRun
	for partition, all := range byPartition {
		if len(all) == 0 {
			runs = append(runs, NameRun{Lane: bitpage.PartitionLane(partition)})
		}
		for some := range redisrun.Split(all, nameLoad) {
			runs = append(runs, NameRun{bitpage.PartitionLane(partition), some})
		}
	}
	return runs
}

func nameLoad(name string) redisrun.Load {
	return redisrun.Load{Args: 1, Bytes: len(name) + 2*OrdinalBytes, Commands: 2}
}

// Scan notes the ordinals in a reply of {count, tag, ordinals}, and scans what follows into more.
func (r NameRun) Scan(result redisrun.Result, bits map[string]bitpage.Bit, more ...any) (DictionaryVersion, error) {
	var count int64
	var tag string
	var ordinals []int64
	if err := result.Scan(append([]any{&count, &tag, &ordinals}, more...)...); err != nil {
		return DictionaryVersion{}, err
	}
	for i, ordinal := range ordinals {
		if ordinal >= 0 {
			bits[r.Names[i]] = bitpage.BitIn(r.Lane, uint32(ordinal))
		}
	}
	return DictionaryVersion{uint32(count), tag}, nil
}
