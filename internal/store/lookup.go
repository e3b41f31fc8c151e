package store

import (
	"context"
	"fmt"
	"strings"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// LookUp returns the places of those names that have one, and creates none.
// It fails with redisrun.Stale if the ordinals of an earlier dictionary have
// changed their meaning.
func (s *Store) LookUp(ctx context.Context, names []string, earlier ...Dictionary) (Dictionary, map[string]bitpage.Bit, error) {
	var required [bitpage.Partitions]DictionaryVersions
	for _, d := range earlier {
		for i, partition := range d.partitions {
			required[i] = append(required[i], partition.versions...)
		}
	}
	found := s.LookUpEach(ctx, names, required)
	for _, err := range found.Errs {
		if err != nil {
			return Dictionary{}, nil, err
		}
	}
	latest := found.Dictionary.LatestVersions()
	for name, bit := range found.Bits {
		if bit.Page.Base()+bit.Offset >= latest[bit.Page.Lane.Partition()].Count {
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

// LookUpEach is LookUp with a result for each partition. It also asks those that have no name to find.
func (s *Store) LookUpEach(ctx context.Context, names []string, required [bitpage.Partitions]DictionaryVersions) LookedUp {
	runs := SplitNames(names)
	calls := make([]redisrun.Call, len(runs))
	for i, run := range runs {
		calls[i] = s.lookUpCall(run, required[run.Lane.Partition()])
	}
	found := LookedUp{Bits: make(map[string]bitpage.Bit, len(names))}
	for i, result := range s.Redis.Run(ctx, calls...) {
		lane := runs[i].Lane
		if redisrun.CauseOf(result.Err) == redisrun.NoOrdinals {
			if err := s.rebuildOrdinals(ctx, lane); err == nil {
				result = s.Redis.Run(ctx, calls[i])[0]
			}
		}
		if err := found.scan(runs[i], result); err != nil {
			found.Errs[lane.Partition()] = err
		}
	}
	return found
}

func (s *Store) lookUpCall(run NameRun, required DictionaryVersions) redisrun.Call {
	keys := []string{
		s.Keys.State(run.Lane), s.Keys.Names(run.Lane), s.Keys.Ordinals(run.Lane),
		s.Keys.Erasing(run.Lane), s.Keys.Reclaiming(run.Lane),
	}
	call := lookUpScript.Call(keys, redisrun.AppendPointers([]any{required.String()}, run.Names)...)
	call.ReplyBytes = len(run.Names) * OrdinalBytes
	return call
}

// scan takes in the reply of one script.
func (l *LookedUp) scan(run NameRun, result redisrun.Result) error {
	partition := &l.Dictionary.partitions[run.Lane.Partition()]
	var erasing []int64
	var isReclaiming bool
	version, err := run.Scan(result, l.Bits, &partition.eraseVersion, &partition.size, &erasing, &isReclaiming)
	if err != nil {
		return err
	}
	if isReclaiming {
		l.Reclaiming |= run.Lane.Set()
	}
	partition.versions = partition.versions.With(version)
	partition.erasing = bitpage.Pages{}
	for _, ordinal := range erasing {
		partition.erasing.Add(bitpage.BitIn(run.Lane, uint32(ordinal)))
	}
	return nil
}

// rebuildOrdinals puts back a lane's ordinals from its names. Without them, a known user would get a second place.
func (s *Store) rebuildOrdinals(ctx context.Context, lane bitpage.Lane) error {
	keys := []string{s.Keys.State(lane), s.Keys.Names(lane), s.Keys.Ordinals(lane), s.Keys.Erasing(lane)}
	total := 0
	for isDone := false; !isDone; {
		var restored int
		if err := s.Redis.RunOne(ctx, rebuildOrdinalsScript.Call(keys), &isDone, &restored); err != nil {
			return err
		}
		total += restored
	}
	if total > 0 {
		s.Log.Warn("a part of the dictionary was lost, and has been rebuilt from the names",
			zap.String("key", s.Keys.Ordinals(lane)), zap.Int("names", total))
	}
	return nil
}

// OrdinalBytes is the size of an ordinal in a reply.
const OrdinalBytes = 12

// NameRun is as many names of one lane as one script takes.
type NameRun struct {
	Lane  bitpage.Lane
	Names []string
}

// SplitNames divides names into runs, with at least one for each partition.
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

// Names returns the names at some ascending offsets of a page, with "" for a user who has been erased.
func (s *Store) Names(ctx context.Context, dictionary *Dictionary, page bitpage.Page, offsets []uint32) ([]string, error) {
	names := make([]string, 0, len(offsets))
	for len(offsets) > 0 {
		blocks, covered := blocksOf(page, offsets, s.Redis.TripBytes()/maxBlockBytes)
		lines, err := s.readBlocks(ctx, dictionary, page.Lane, blocks)
		if err != nil {
			return nil, err
		}
		for _, offset := range offsets[:covered] {
			ordinal := page.Base() + offset
			block := lines[ordinal/blockNames]
			if int(ordinal%blockNames) >= len(block)-1 { // the last line ends in a newline too
				return nil, s.Redis.BadKey(s.Keys.Names(page.Lane), fmt.Errorf("it has no name for ordinal %d", ordinal))
			}
			name, _, _ := strings.Cut(block[ordinal%blockNames], "\t")
			names = append(names, strings.Clone(name))
		}
		offsets = offsets[covered:]
	}
	return names, nil
}

// blocksOf returns the first few blocks that some ascending offsets lie in, and how many of the offsets they cover.
func blocksOf(page bitpage.Page, offsets []uint32, most int) (blocks []uint32, covered int) {
	for i, offset := range offsets {
		block := (page.Base() + offset) / blockNames
		if len(blocks) > 0 && block == blocks[len(blocks)-1] {
			continue
		}
		if len(blocks) >= most {
			return blocks, i
		}
		blocks = append(blocks, block)
	}
	return blocks, len(offsets)
}

// readBlocks returns the lines of each block.
func (s *Store) readBlocks(
	ctx context.Context, dictionary *Dictionary, lane bitpage.Lane, blocks []uint32,
) (map[uint32][]string, error) {
	blockLoad := func(uint32) redisrun.Load { return redisrun.Load{Args: 1, Bytes: maxBlockBytes} }
	var calls []redisrun.Call
	for some := range redisrun.Split(blocks, blockLoad) {
		args := redisrun.AppendPointers([]any{dictionary.Versions(lane).String()}, some)
		c := namesScript.Call([]string{s.Keys.Names(lane)}, args...)
		c.ReplyBytes = len(some) * maxBlockBytes
		calls = append(calls, c)
	}
	lines := make(map[uint32][]string, len(blocks))
	for _, result := range s.Redis.Run(ctx, calls...) {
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
