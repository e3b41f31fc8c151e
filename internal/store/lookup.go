package store

import (
	"context"
	"slices"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/namemap"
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
	lookUps := make([]laneLookUp, len(runs))
	for i, run := range runs {
		lookUps[i] = laneLookUp{NameRun: run, required: required[run.Lane.Partition()], needsOrdinals: true}
	}
	s.runLookUps(ctx, lookUps)

	found := LookedUp{Bits: make(map[string]bitpage.Bit, len(names))}
	for i := range lookUps {
		lookUp := &lookUps[i]
		if lookUp.err != nil {
			found.Errs[lookUp.Lane.Partition()] = lookUp.err
			continue
		}
		s.NameCache.takeNames(lookUp, nil, nil)
		lookUp.addPlaces(lookUp.ordinals, found.Bits)
		if lookUp.isReclaiming {
			found.Reclaiming |= lookUp.Lane.Set()
		}
		partition := &found.Dictionary.partitions[lookUp.Lane.Partition()]
		versions := partition.versions.With(lookUp.version())
		*partition = lookUp.state
		partition.versions = versions
	}
	return found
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
	for partition := range byPartition {
		byPartition[partition] = make([]string, 0, len(names)/(bitpage.Partitions-1)) // a little over an even share
	}
	for _, name := range names {
		partition := bitpage.NameLane(name).Partition()
		byPartition[partition] = append(byPartition[partition], name)
	}
	var runs []NameRun
	for partition, all := range byPartition {
		runs = append(runs, runsOf(bitpage.PartitionLane(partition), all)...)
	}
	return runs
}

// runsOf divides the names of one lane into at least one run.
func runsOf(lane bitpage.Lane, names []string) (runs []NameRun) {
	if len(names) == 0 {
		return []NameRun{{Lane: lane}}
	}
	for some := range redisrun.Split(names, nameLoad) {
		runs = append(runs, NameRun{lane, some})
	}
	return runs
}

func nameLoad(name string) redisrun.Load {
	return redisrun.Load{Args: 1, Bytes: len(name) + 2*OrdinalBytes, Commands: 2}
}

// bytes is what the names and their ordinals add to a script.
func (r NameRun) bytes() (bytes int) {
	for _, name := range r.Names {
		bytes += nameLoad(name).Bytes
	}
	return bytes
}

// ScanAllocation reads a reply of {count, tag, ordinals}, and adds the names' places to bits.
func (r NameRun) ScanAllocation(result redisrun.Result, bits map[string]bitpage.Bit) (Allocation, error) {
	allocation := Allocation{NameRun: r}
	var count int64
	if err := result.Scan(&count, &allocation.Version.Tag, &allocation.Ordinals); err != nil {
		return Allocation{}, err
	}
	allocation.Version.Count = uint32(count)
	r.addPlaces(allocation.Ordinals, bits)
	return allocation, nil
}

// addPlaces is given the ordinal of each name, or -1.
func (r NameRun) addPlaces(ordinals []int64, bits map[string]bitpage.Bit) {
	for i, ordinal := range ordinals {
		if ordinal >= 0 {
			bits[r.Names[i]] = bitpage.BitIn(r.Lane, uint32(ordinal))
		}
	}
}

// entriesOf is given the same, and returns the names that have an ordinal in ascending order.
func (r NameRun) entriesOf(ordinals []int64) []namemap.Entry {
	entries := make([]namemap.Entry, 0, len(ordinals))
	for i, ordinal := range ordinals {
		if ordinal >= 0 {
			entries = append(entries, namemap.Entry{Ordinal: uint32(ordinal), Name: r.Names[i]})
		}
	}
	slices.SortFunc(entries, namemap.ByOrdinal)
	return entries
}
