package store

import (
	"context"
	"slices"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/namemap"
)

// NoPlace stands for the place of a name that has no ordinal. Its page is never stored.
var NoPlace = bitpage.Bit{Page: bitpage.Page{Lane: bitpage.Lanes}}

// placeOf returns the place of an ordinal, which may be -1, in a dictionary that has handed out so many.
func placeOf(lane bitpage.Lane, ordinal int64, count uint32) bitpage.Bit {
	if ordinal < 0 || ordinal >= int64(count) {
		return NoPlace
	}
	return bitpage.BitIn(lane, uint32(ordinal))
}

// Places puts the place of each ID, as of a dictionary, into bits at the same index. It asks
// Redis only what the cache cannot tell, and otherwise allocates nothing.
//
// After an erase, Redis can no longer say which ordinal a name had. Places then goes by a later dictionary, and returns
// it: the caller must use that one, and read the journals of names again.
func (s *Store) Places(ctx context.Context, dictionary *Dictionary, ids []string, bits []bitpage.Bit) (later *Dictionary, err error) {
	missing := s.NameCache.places(dictionary, ids, bits)
	for isFirst := true; !missing.isEmpty(); isFirst = false {
		isOutdated, err := s.fetchPlaces(ctx, dictionary, ids, bits, &missing, isFirst)
		if err != nil {
			return nil, err
		}
		if isOutdated {
			return s.placesNow(ctx, dictionary, ids, bits)
		}
		missing = s.NameCache.placesAgain(dictionary, ids, bits, &missing)
	}
	return nil, nil
}

// missingByLane has, for each lane of names, the indexes of the IDs or bits that are still to be answered.
type missingByLane [bitpage.Partitions][]int

func (m *missingByLane) isEmpty() bool {
	return !slices.ContainsFunc(m[:], func(indexes []int) bool { return len(indexes) > 0 })
}

// laneReader is the cache of one lane as one dictionary may use it. It is valid while the cache's lock is held.
type laneReader struct {
	cached *cachedLane // nil until it is first needed
	trust  trust
	count  uint32
}

func (c *NameCache) readerFor(dictionary *Dictionary, partition int, removals string) laneReader {
	state := &dictionary.partitions[partition]
	r := laneReader{cached: &c.lanes[partition], count: state.oldest().Count}
	if len(state.versions) > 0 {
		r.trust = r.cached.trustFor(state.versions, removals)
	}
	return r
}

// lookUpsAtOnce is how many names or ordinals are looked up in memory together. See [namemap.SearchAll].
const lookUpsAtOnce = 16

// placer finds the places of some IDs in the cache, whose lock must be held.
type placer struct {
	cache      *NameCache
	dictionary *Dictionary
	ids        []string
	bits       []bitpage.Bit

	missing missingByLane
	readers [bitpage.Partitions]laneReader
	// The first of these, up to waiting, are still to be searched for.
	searches [lookUpsAtOnce]namemap.Search
	indexes  [lookUpsAtOnce]int
	lanes    [lookUpsAtOnce]bitpage.Lane
	waiting  int
}

// add has the place of the name at an index filled in, or else noted as missing, by the next call of finish at the latest.
func (p *placer) add(i int, lane bitpage.Lane) {
	partition := lane.Partition()
	reader := &p.readers[partition]
	if reader.cached == nil {
		*reader = p.cache.readerFor(p.dictionary, partition, p.dictionary.partitions[partition].eraseVersion)
	}
	switch {
	case reader.count == 0:
		p.bits[i] = NoPlace
	case reader.trust != proven:
		p.missing[partition] = append(p.missing[partition], i)
	default:
		search := &p.searches[p.waiting]
		search.In, search.Name = &reader.cached.names, p.ids[i]
		p.indexes[p.waiting], p.lanes[p.waiting] = i, lane
		p.waiting++
		if p.waiting == lookUpsAtOnce {
			p.finish()
		}
	}
}

func (p *placer) finish() {
	namemap.SearchAll(p.searches[:p.waiting])
	for n := range p.waiting {
		search, i, lane := &p.searches[n], p.indexes[n], p.lanes[n]
		reader := &p.readers[lane.Partition()]
		switch {
		case search.Found:
			p.bits[i] = placeOf(lane, int64(search.Ordinal), reader.count)
		case reader.cached.rulesOut(search.Name, reader.count):
			p.bits[i] = NoPlace
		default:
			p.missing[lane.Partition()] = append(p.missing[lane.Partition()], i)
		}
	}
	p.waiting = 0
}

// places fills in the places that the cache can tell, and returns the others.
func (c *NameCache) places(dictionary *Dictionary, ids []string, bits []bitpage.Bit) missingByLane {
	c.mu.RLock()
	defer c.mu.RUnlock()
	p := placer{cache: c, dictionary: dictionary, ids: ids, bits: bits}
	for i, id := range ids {
		if small, isSmall := ident.Small(id); isSmall {
			bits[i] = bitpage.SmallBit(small)
		} else {
			p.add(i, bitpage.NameLane(id))
		}
	}
	p.finish()
	return p.missing
}

// placesAgain is places for those that were missing.
func (c *NameCache) placesAgain(dictionary *Dictionary, ids []string, bits []bitpage.Bit, missing *missingByLane) missingByLane {
	c.mu.RLock()
	defer c.mu.RUnlock()
	p := placer{cache: c, dictionary: dictionary, ids: ids, bits: bits}
	for partition, indexes := range missing {
		for _, i := range indexes {
			p.add(i, bitpage.PartitionLane(partition))
		}
	}
	p.finish()
	return p.missing
}

// splitLikely divides a lane's missing IDs or bits into those that the cache
// is likely to tell once a script has checked its version, and the others.
func (c *NameCache) splitLikely(
	dictionary *Dictionary, partition int, indexes []int, canTell func(r *laneReader, i int) bool,
) (likelyOnes, others []int) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	reader := c.readerFor(dictionary, partition, dictionary.partitions[partition].eraseVersion)
	for _, i := range indexes {
		if reader.trust != untrusted && canTell(&reader, i) {
			likelyOnes = append(likelyOnes, i)
		} else {
			others = append(others, i)
		}
	}
	return likelyOnes, others
}

// fetchPlaces asks Redis for the missing places. The first time it leaves out those that the cache is likely to have.
// It reports whether the dictionary is too old for what Redis has said.
func (s *Store) fetchPlaces(
	ctx context.Context, dictionary *Dictionary, ids []string, bits []bitpage.Bit, missing *missingByLane, isFirst bool,
) (isOutdated bool, err error) {
	var lookUps []laneLookUp
	var asked []int // the index of each of their names
	for partition, indexes := range missing {
		if len(indexes) == 0 {
			continue
		}
		state := &dictionary.partitions[partition]
		missing[partition] = nil
		if isFirst {
			missing[partition], indexes = s.NameCache.splitLikely(dictionary, partition, indexes, func(r *laneReader, i int) bool {
				_, isCached := r.cached.names.Ordinal(ids[i])
				return isCached || r.cached.rulesOut(ids[i], r.count)
			})
		}
		names := make([]string, len(indexes))
		for n, i := range indexes {
			names[n] = ids[i]
		}
		lane := bitpage.PartitionLane(partition)
		for _, run := range runsOf(lane, names) {
			lookUps = append(lookUps, laneLookUp{NameRun: run, required: state.versions, needsOrdinals: len(names) > 0})
		}
		last := &lookUps[len(lookUps)-1]
		room := blocksPerScript * (redisrun.ScriptBytes - last.bytes()) / redisrun.ScriptBytes
		last.blocks = s.NameCache.blocksToLoad(lane, state.oldest().Count, room)
		asked = append(asked, indexes...)
	}

	s.runLookUps(ctx, lookUps)
	for i := range lookUps {
		found := &lookUps[i]
		if found.err != nil {
			return false, found.err
		}
		s.NameCache.takeNames(found, found.entries(), nil)
		s.NameCache.takeMiss(found, 0)
		state := &dictionary.partitions[found.Lane.Partition()]
		isOutdated = isOutdated || found.state.eraseVersion != state.eraseVersion
		for _, ordinal := range found.ordinals {
			bits[asked[0]] = placeOf(found.Lane, ordinal, state.oldest().Count)
			asked = asked[1:]
		}
	}
	return isOutdated, nil
}

// placesNow looks all the names up in Redis, and returns the dictionary that it has found there.
func (s *Store) placesNow(ctx context.Context, earlier *Dictionary, ids []string, bits []bitpage.Bit) (*Dictionary, error) {
	isSmall := func(id string) bool {
		_, isSmall := ident.Small(id)
		return isSmall
	}
	dictionary, found, err := s.LookUp(ctx, slices.DeleteFunc(slices.Clone(ids), isSmall), *earlier)
	if err != nil {
		return nil, err
	}
	for i, id := range ids {
		if bit, isKnown := found[id]; isKnown {
			bits[i] = bit
		} else if !isSmall(id) {
			bits[i] = NoPlace
		}
	}
	return &dictionary, nil
}

// CatchUpNames brings the lanes that the cache holds up to a dictionary, so that queries which
// go by that one need no I/O for them. It takes one round trip, or none if nothing has changed.
func (s *Store) CatchUpNames(ctx context.Context, dictionary *Dictionary) (err error) {
	var lookUps []laneLookUp
	for partition := range dictionary.partitions {
		isHeld, trust := s.NameCache.standing(dictionary, partition)
		if !isHeld {
			continue
		}
		state := &dictionary.partitions[partition]
		lookUp := laneLookUp{NameRun: NameRun{Lane: bitpage.PartitionLane(partition)}, required: state.versions}
		if trust != untrusted {
			lookUp.blocks = s.NameCache.blocksToLoad(lookUp.Lane, state.oldest().Count, blocksPerScript)
		}
		if trust != proven || len(lookUp.blocks) > 0 {
			lookUps = append(lookUps, lookUp)
		}
	}
	s.runLookUps(ctx, lookUps)
	for i := range lookUps {
		found := &lookUps[i]
		if found.err == nil {
			s.NameCache.takeNames(found, found.entries(), nil)
		}
		err = redisrun.Worst(err, found.err)
	}
	return err
}

// standing reports whether the cache has anything of a lane that a dictionary has seen, and what that is worth.
func (c *NameCache) standing(dictionary *Dictionary, partition int) (isHeld bool, _ trust) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	state := &dictionary.partitions[partition]
	reader := c.readerFor(dictionary, partition, state.eraseVersion)
	return len(state.versions) > 0 && reader.cached.bytes() > 0, reader.trust
}
