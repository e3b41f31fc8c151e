package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store/namemap"
)

// NamesAt puts the name at each of some bits into names at the same index, or "" for a user who has been erased.
// The bits must be known to the dictionary. It passes over those that are not in a lane of names.
// What the cache lacks is fetched for all lanes together. The names share their memory.
func (s *Store) NamesAt(ctx context.Context, dictionary *Dictionary, bits []bitpage.Bit, names []string) error {
	r := nameRead{store: s, dictionary: dictionary, bits: bits, names: names}
	r.fillFromCache()
	return r.fetchMissing(ctx)
}

// PresentNamesAt is [Store.NamesAt] for a dictionary of any age. It asks Redis whether anybody has been erased since.
func (s *Store) PresentNamesAt(ctx context.Context, dictionary *Dictionary, bits []bitpage.Bit, names []string) error {
	r := nameRead{store: s, dictionary: dictionary, bits: bits, names: names}
	r.unchecked = r.fillFromCache()
	return r.fetchMissing(ctx)
}

// Names returns the names at some offsets of a page as Redis has them, with "" for a user who has been erased.
// It is for going through a whole dictionary, so it neither uses the cache's names nor adds to them.
func (s *Store) Names(ctx context.Context, dictionary *Dictionary, page bitpage.Page, offsets []uint32) ([]string, error) {
	r := nameRead{store: s, dictionary: dictionary, names: make([]string, len(offsets)), skipsCache: true}
	for _, offset := range offsets {
		r.bits = append(r.bits, bitpage.Bit{Page: page, Offset: offset})
	}
	r.missAll(page.Lane)
	if err := r.fetchMissing(ctx); err != nil {
		return nil, err
	}
	return r.names, nil
}

// nameRead finds the names at some bits.
type nameRead struct {
	store      *Store
	dictionary *Dictionary
	bits       []bitpage.Bit
	names      []string
	skipsCache bool

	missing missingByLane
	// unchecked is the lanes whose names stand only once Redis has shown that it has had no erase since the dictionary.
	unchecked bitpage.LaneSet
	// text is the memory that the names share.
	text strings.Builder
}

// partitionOf reports whether a bit is an ordinal, and of which partition.
func partitionOf(bit bitpage.Bit) (partition int, isOrdinal bool) {
	lane := bit.Page.Lane
	return lane.Partition(), lane.HoldsNames() && lane < bitpage.Lanes
}

func (r *nameRead) ordinal(i int) uint32 { return r.bits[i].Page.Base() + r.bits[i].Offset }

// missAll notes all the names of a lane as missing.
func (r *nameRead) missAll(lane bitpage.Lane) {
	var indexes []int
	for i, bit := range r.bits {
		if bit.Page.Lane == lane {
			indexes = append(indexes, i)
		}
	}
	r.missing[lane.Partition()] = indexes
}

// makeRoom allocates the text for about the names from an index on, when the first of them is found.
func (r *nameRead) makeRoom(from int) {
	const usualNameBytes = 36
	if r.text.Cap() == 0 {
		r.text.Grow((len(r.bits) - from) * usualNameBytes)
	}
}

// name returns the name of an ordinal, if the cache can tell it.
func (r *laneReader) name(ordinal uint32) (_ namemap.Name, found bool) {
	if r.trust != proven {
		return namemap.Name{}, false
	}
	return r.cached.names.Name(ordinal)
}

// fill sets the name at an index.
func (r *nameRead) fill(i int, name namemap.Name) {
	r.makeRoom(i)
	r.names[i] = name.Spell(&r.text)
}

// fillFromCache fills in the names that the cache can tell, and notes the others as missing. It returns the lanes of all.
func (r *nameRead) fillFromCache() (lanes bitpage.LaneSet) {
	cache := &r.store.NameCache
	cache.mu.RLock()
	defer cache.mu.RUnlock()
	var readers [bitpage.Partitions]laneReader
	var held [lookUpsAtOnce]namemap.Name
	var indexes [lookUpsAtOnce]int
	for first := 0; first < len(r.bits); first += lookUpsAtOnce {
		// Some names are fetched before any is spelt, so that the processor waits for their memory together.
		count := 0
		for i := first; i < min(first+lookUpsAtOnce, len(r.bits)); i++ {
			partition, isOrdinal := partitionOf(r.bits[i])
			if !isOrdinal {
				continue
			}
			if readers[partition].cached == nil {
				readers[partition] = cache.readerFor(r.dictionary, partition, r.dictionary.partitions[partition].eraseVersion)
				lanes |= r.bits[i].Page.Lane.Set()
			}
			name, found := readers[partition].name(r.ordinal(i))
			if !found {
				r.missing[partition] = append(r.missing[partition], i)
				continue
			}
			held[count], indexes[count] = name, i
			count++
		}
		for n := range count {
			r.fill(indexes[n], held[n])
		}
	}
	return lanes
}

// fillAgain is fillFromCache for the missing names of a lane that a script has just answered for. It goes by
// the removals which that script has found: the names are the same but for those who have been erased since.
func (r *nameRead) fillAgain(found *laneLookUp) {
	cache := &r.store.NameCache
	cache.mu.RLock()
	defer cache.mu.RUnlock()
	partition := found.Lane.Partition()
	reader := cache.readerFor(r.dictionary, partition, found.state.eraseVersion)
	r.missing[partition] = slices.DeleteFunc(r.missing[partition], func(i int) bool {
		name, found := reader.name(r.ordinal(i))
		if found {
			r.fill(i, name)
		}
		return found
	})
}

func (r *nameRead) fetchMissing(ctx context.Context) error {
	for isFirst := true; !r.missing.isEmpty() || r.unchecked != 0; isFirst = false {
		lookUps, neededBlocks := r.plan(isFirst)
		r.store.runLookUps(ctx, lookUps)
		for i := range lookUps {
			if err := r.take(&lookUps[i], neededBlocks[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// plan returns the scripts of the next round trip, and how many blocks each needs: the rest are for the cache.
// The first time it leaves out the names that the cache is likely to have.
func (r *nameRead) plan(isFirst bool) (lookUps []laneLookUp, neededBlocks []int) {
	cache := &r.store.NameCache
	isCached := func(reader *laneReader, i int) bool { return reader.cached.names.Has(r.ordinal(i)) }
	// Each lane gets one script at least. Further ones must fit the round trip.
	spareScripts := r.store.Redis.TripBytes()/blocksBytes - bitpage.Partitions
	for partition, indexes := range r.missing {
		lane := bitpage.PartitionLane(partition)
		if len(indexes) == 0 && r.unchecked&lane.Set() == 0 {
			continue
		}
		if isFirst && !r.skipsCache {
			_, indexes = cache.splitLikely(r.dictionary, partition, indexes, isCached)
		}
		blocks := r.blocksOf(indexes)
		for {
			needed := min(len(blocks), blocksPerScript)
			lookUp := laneLookUp{NameRun: NameRun{Lane: lane}, required: r.dictionary.Versions(lane), blocks: blocks[:needed:needed]}
			if needed < blocksPerScript && !r.skipsCache {
				more := cache.blocksToLoad(lane, r.dictionary.partitions[partition].oldest().Count, blocksPerScript-needed)
				isNeeded := func(block uint32) bool { return slices.Contains(blocks, block) }
				lookUp.blocks = append(lookUp.blocks, slices.DeleteFunc(more, isNeeded)...)
			}
			lookUps = append(lookUps, lookUp)
			neededBlocks = append(neededBlocks, needed)
			blocks = blocks[needed:]
			if len(blocks) == 0 || spareScripts <= 0 {
				break
			}
			spareScripts--
		}
	}
	return lookUps, neededBlocks
}

// blocksOf returns the blocks that the bits at some indexes lie in, in ascending order.
func (r *nameRead) blocksOf(indexes []int) []uint32 {
	blocks := make([]uint32, len(indexes))
	for n, i := range indexes {
		blocks[n] = r.ordinal(i) / blockNames
	}
	slices.Sort(blocks)
	return slices.Compact(blocks)
}

// take fills in the names that a script has read, and hands them to the cache.
func (r *nameRead) take(found *laneLookUp, neededBlocks int) error {
	if found.err != nil {
		return found.err
	}
	entries := found.entries()
	answered := found.blocks[:min(neededBlocks, len(found.texts))]
	partition := found.Lane.Partition()
	if r.unchecked&found.Lane.Set() != 0 && found.state.eraseVersion != r.dictionary.partitions[partition].eraseVersion {
		r.missAll(found.Lane)
	}
	r.unchecked &^= found.Lane.Set()

	var wanted []namemap.Entry
	left := r.missing[partition][:0]
	for _, i := range r.missing[partition] {
		ordinal := r.ordinal(i)
		if _, isAnswered := slices.BinarySearch(answered, ordinal/blockNames); !isAnswered {
			left = append(left, i)
			continue
		}
		at, exists := slices.BinarySearchFunc(entries, namemap.Entry{Ordinal: ordinal}, namemap.ByOrdinal)
		if !exists {
			return r.store.Redis.BadKey(r.store.Keys.Names(found.Lane), fmt.Errorf("it has no name for ordinal %d", ordinal))
		}
		wanted = append(wanted, entries[at])
		r.makeRoom(0)
		start := r.text.Len()
		r.text.WriteString(entries[at].Name) // a copy, so that one name does not hold on to its block
		r.names[i] = r.text.String()[start:]
	}
	r.missing[partition] = left

	if !r.skipsCache {
		r.store.NameCache.takeNames(found, entries, wanted)
		r.store.NameCache.takeMiss(found, len(answered))
		r.fillAgain(found)
	}
	return nil
}
