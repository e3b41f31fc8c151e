package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var (
	lookUpScript = redisrun.NewScript(lua("common", "look_up"))
	namesScript  = redisrun.NewScript(lua("common", "names"))
)

const (
	// blockNames consecutive ordinals share one field of the names hash, a line each.
	blockNames = 32
	// maxBlockBytes is a block of the longest names, each with a tag.
	maxBlockBytes = blockNames * (ident.MaxIDBytes + 12)
)

// Proof identifies the dictionary of one partition when it had handed out
// Count ordinals. A failover can take the newest ordinals back and give them
// to others, but not without losing Tag.
type Proof struct {
	Count uint32 `json:"n,omitempty"`
	Tag   string `json:"t,omitempty"`
}

type proofs []Proof

func (p proofs) String() string {
	var text []byte
	for _, proof := range p {
		if proof.Count > 0 {
			text = strconv.AppendUint(text, uint64((proof.Count-1)/blockNames), 10)
			text = append(append(append(text, ':'), proof.Tag...), ' ')
		}
	}
	return string(text)
}

func (p proofs) with(proof Proof) proofs {
	if slices.Contains(p, proof) {
		return p
	}
	return append(slices.Clip(p), proof)
}

func byCount(a, b Proof) int { return cmp.Compare(a.Count, b.Count) }

// Dictionary is the dictionary as one look-up saw it. Names that got their
// ordinal later count as having none, so that a user who is in a local
// snapshot and is flushed during the query is not counted twice.
// The zero value is a dictionary that nobody has looked at.
type Dictionary struct {
	partitions [bitpage.Partitions]partitionView
}

type partitionView struct {
	proofs proofs // one, unless the dictionary grew between the look-up's scripts
	erased string
	size   int
	// erasing is the ordinals that have lost their name but may still be in pages.
	erasing bitpage.Pages
}

func (d *Dictionary) proofs(lane bitpage.Lane) proofs {
	if d == nil || !lane.HoldsNames() {
		return nil
	}
	return d.partitions[lane.Partition()].proofs
}

// Horizons says how far each partition had come. Ordinals below a horizon
// keep their names for as long as it can be proven.
type Horizons [bitpage.Partitions]Proof

// Horizons returns the dictionary's horizons.
func (d *Dictionary) Horizons() (horizons Horizons) {
	for i := range horizons {
		horizons[i] = d.partitions[i].horizon()
	}
	return horizons
}

func (p partitionView) horizon() Proof {
	if len(p.proofs) == 0 {
		return Proof{}
	}
	return slices.MinFunc(p.proofs, byCount)
}

// Split divides a page of names at its partition's horizon.
func (h *Horizons) Split(page bitpage.Page, offsets *roaring.Bitmap) (below, beyond *roaring.Bitmap) {
	return splitAt(h[page.Lane.Partition()], page, offsets)
}

// GrewIn reports whether the page has ordinals that were handed out since earlier.
func (h *Horizons) GrewIn(page bitpage.Page, earlier *Horizons) bool {
	if !page.Lane.HoldsNames() {
		return false
	}
	from, to := earlier[page.Lane.Partition()].Count, h[page.Lane.Partition()].Count
	return from < to && from < page.Base()+bitpage.Bits
}

func splitAt(horizon Proof, page bitpage.Page, offsets *roaring.Bitmap) (below, beyond *roaring.Bitmap) {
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
func (h *Horizons) Dictionary() Dictionary {
	var d Dictionary
	for i, proof := range h {
		d.partitions[i].proofs = proofs{proof}
	}
	return d
}

func (d *Dictionary) mask(page bitpage.Page, content Content) Content {
	if !page.Lane.HoldsNames() {
		return content
	}
	partition := d.partitions[page.Lane.Partition()]
	masked := func(users *roaring.Bitmap) *roaring.Bitmap {
		if users, _ = splitAt(partition.horizon(), page, users); users != nil && partition.erasing[page] != nil {
			return roaring.AndNot(users, partition.erasing[page])
		}
		return users
	}
	return Content{masked(content.Packed), masked(content.Plain)}
}

// SameErasures reports whether no user of the lane was erased between the two look-ups.
func (d *Dictionary) SameErasures(other *Dictionary, lane bitpage.Lane) bool {
	return d.partitions[lane.Partition()].erased == other.partitions[lane.Partition()].erased
}

// LookUp returns the places of those names that have one, and creates none.
// It fails with redisrun.Stale if the ordinals of an earlier dictionary have
// changed their meaning.
func (s *Store) LookUp(ctx context.Context, names []string, earlier ...Dictionary) (Dictionary, map[string]bitpage.Bit, error) {
	var required [bitpage.Partitions]proofs
	for _, d := range earlier {
		for i, partition := range d.partitions {
			required[i] = append(required[i], partition.proofs...)
		}
	}
	found := s.lookUp(ctx, names, required)
	for _, err := range found.errs {
		if err != nil {
			return Dictionary{}, nil, err
		}
	}
	horizons := found.dictionary.Horizons()
	for name, bit := range found.bits {
		if bit.Page.Base()+bit.Offset >= horizons[bit.Page.Lane.Partition()].Count {
			delete(found.bits, name)
		}
	}
	return found.dictionary, found.bits, nil
}

type lookedUp struct {
	dictionary Dictionary
	bits       map[string]bitpage.Bit
	errs       [bitpage.Partitions]error
}

// lookUp asks every partition, also those without a name to find.
func (s *Store) lookUp(ctx context.Context, names []string, required [bitpage.Partitions]proofs) lookedUp {
	found := lookedUp{bits: make(map[string]bitpage.Bit, len(names))}
	runs := splitNames(names)
	calls := make([]redisrun.Call, len(runs))
	for i, run := range runs {
		keys := []string{s.keys.state(run.lane), s.keys.names(run.lane), s.keys.ordinals(run.lane), s.keys.erasing(run.lane)}
		calls[i] = lookUpScript.Call(keys, appendPointers([]any{required[run.lane.Partition()].String()}, run.names)...)
		calls[i].ReplyBytes = len(run.names) * ordinalBytes
	}
	for i, result := range s.Run(ctx, calls...) {
		partition := runs[i].lane.Partition()
		view := &found.dictionary.partitions[partition]
		var erasing []int64
		proof, err := runs[i].scan(result, found.bits, &view.erased, &view.size, &erasing)
		if err != nil {
			found.errs[partition] = err
			continue
		}
		view.proofs, view.erasing = view.proofs.with(proof), bitpage.Pages{}
		for _, ordinal := range erasing {
			view.erasing.Add(bitpage.BitIn(runs[i].lane, uint32(ordinal)))
		}
	}
	return found
}

// ordinalBytes is an ordinal in a reply.
const ordinalBytes = 12

// nameRun is names of one lane for one script.
type nameRun struct {
	lane  bitpage.Lane
	names []string
}

// splitNames returns at least one run for each partition.
func splitNames(names []string) []nameRun {
	var byPartition [bitpage.Partitions][]string
	for _, name := range names {
		partition := bitpage.NameLane(name).Partition()
		byPartition[partition] = append(byPartition[partition], name)
	}
	var runs []nameRun
	for partition, all := range byPartition {
		if len(all) == 0 {
			runs = append(runs, nameRun{lane: bitpage.PartitionLane(partition)})
		}
		for some := range redisrun.Split(all, nameLoad) {
			runs = append(runs, nameRun{bitpage.PartitionLane(partition), some})
		}
	}
	return runs
}

func nameLoad(name string) redisrun.Load {
	return redisrun.Load{Args: 1, Bytes: len(name) + 2*ordinalBytes, Commands: 2}
}

// appendPointers appends arguments without an allocation for each.
func appendPointers[T any](args []any, values []T) []any {
	args = slices.Grow(args, len(values))
	for i := range values {
		args = append(args, &values[i])
	}
	return args
}

// scan notes the ordinals in a reply of {count, tag, ordinals}, and scans what follows into more.
func (r nameRun) scan(result redisrun.Result, bits map[string]bitpage.Bit, more ...any) (Proof, error) {
	var count int64
	var tag string
	var ordinals []int64
	if err := result.Scan(append([]any{&count, &tag, &ordinals}, more...)...); err != nil {
		return Proof{}, err
	}
	for i, ordinal := range ordinals {
		if ordinal >= 0 {
			bits[r.names[i]] = bitpage.BitIn(r.lane, uint32(ordinal))
		}
	}
	return Proof{uint32(count), tag}, nil
}

// Names returns the names at some ascending offsets of a page, with "" for
// a user who has been erased.
func (s *Store) Names(ctx context.Context, dictionary *Dictionary, page bitpage.Page, offsets []uint32) ([]string, error) {
	names := make([]string, 0, len(offsets))
	for len(names) < len(offsets) {
		var blocks []uint32
		for _, offset := range offsets[len(names):] {
			if block := (page.Base() + offset) / blockNames; len(blocks) == 0 || block != blocks[len(blocks)-1] {
				if len(blocks) >= s.TripBytes()/maxBlockBytes {
					break
				}
				blocks = append(blocks, block)
			}
		}
		lines, err := s.readBlocks(ctx, dictionary, page.Lane, blocks)
		if err != nil {
			return nil, err
		}
		for _, offset := range offsets[len(names):] {
			ordinal := page.Base() + offset
			block, read := lines[ordinal/blockNames]
			if !read {
				break
			}
			if int(ordinal%blockNames) >= len(block)-1 { // the last line ends in a newline too
				return nil, s.BadKey(s.keys.names(page.Lane), errors.New("it has no name for ordinal "+strconv.Itoa(int(ordinal))))
			}
			name, _, _ := strings.Cut(block[ordinal%blockNames], "\t")
			names = append(names, strings.Clone(name))
		}
	}
	return names, nil
}

// readBlocks returns the lines of each block.
func (s *Store) readBlocks(ctx context.Context, dictionary *Dictionary, lane bitpage.Lane, blocks []uint32) (map[uint32][]string, error) {
	var calls []redisrun.Call
	for some := range redisrun.Split(blocks, func(uint32) redisrun.Load { return redisrun.Load{Args: 1, Bytes: maxBlockBytes} }) {
		c := namesScript.Call([]string{s.keys.names(lane)}, appendPointers([]any{dictionary.proofs(lane).String()}, some)...)
		c.ReplyBytes = len(some) * maxBlockBytes
		calls = append(calls, c)
	}
	lines := make(map[uint32][]string, len(blocks))
	for _, result := range s.Run(ctx, calls...) {
		var texts []string
		if err := result.Scan(&texts); err != nil {
			return nil, err
		}
		for _, text := range texts {
			lines[blocks[len(lines)]] = strings.Split(text, "\n")
		}
	}
	return lines, nil
}
