package write

import (
	"context"
	_ "embed"
	"errors"
	"maps"
	"slices"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	//go:embed lua/allocate.lua
	allocateLua string

	allocateScript = newScript(store.OrdinalsLua, allocateLua)
)

// resolution is the bits of some names. A name that has none is in a lane that has an error, or else there was no room.
type resolution struct {
	bits map[string]bitpage.Bit
	errs [bitpage.Partitions]error
	// mostNames is the limit that applied.
	mostNames int
	// noRoom is why the names past that limit have to wait, or nil if they are to be refused.
	noRoom error
}

// errOf returns the error of a name's lane, or nil.
func (r *resolution) errOf(name string) error { return r.errs[bitpage.NameLane(name).Partition()] }

// resolve finds or allocates the ordinals of the entries' names.
func (w *Writer) resolve(ctx context.Context, entries []buffer.Entry) resolution {
	names := map[string]struct{}{}
	for _, entry := range entries {
		maps.Copy(names, entry.Users.Names)
	}
	if len(names) == 0 {
		return resolution{}
	}
	resolved := resolution{bits: make(map[string]bitpage.Bit, len(names))}
	missing := w.takeCached(slices.AppendSeq(make([]string, 0, len(names)), maps.Keys(names)), resolved.bits)
	if len(missing) == 0 {
		return resolved
	}

	var required [bitpage.Partitions]store.DictionaryVersions
	for partition := range required {
		required[partition] = w.lanes[bitpage.PartitionLane(partition)].dictionaryVersions
	}
	found := w.store.LookUpEach(ctx, missing, required)
	resolved.errs = found.Errs
	for partition, err := range found.Errs {
		if err == nil {
			lane := bitpage.PartitionLane(partition)
			w.lanes[lane].dictionaryVersions = found.Dictionary.Versions(lane)
		}
	}
	fresh := slices.DeleteFunc(missing, func(name string) bool {
		_, known := found.Bits[name]
		return known || found.Errs[bitpage.NameLane(name).Partition()] != nil
	})
	fresh = w.fit(ctx, fresh, found.Dictionary.Size(), &resolved)
	for _, name := range fresh {
		w.allocatedNames++
		w.allocatedBytes += len(name)
	}
	for name, bit := range found.Bits {
		// A reclaim may have marked the name for removal. Allocating it again unmarks it, in the writer's session.
		if found.Reclaiming&bit.Page.Lane.Set() != 0 {
			fresh = append(fresh, name)
		}
	}
	w.allocate(ctx, fresh, found.Bits, &resolved.errs)

	for name, bit := range found.Bits {
		if resolved.errs[bit.Page.Lane.Partition()] == nil {
			resolved.bits[name] = bit
		}
	}
	return resolved
}

// takeCached adds to bits the places that the process's cache has, and returns the other names.
func (w *Writer) takeCached(names []string, bits map[string]bitpage.Bit) (missing []string) {
	for _, run := range store.SplitNames(names) {
		memory := &w.lanes[run.Lane]
		lacked, version := w.store.NameCache.PlacesForWriter(run, memory.eraseVersion, bits)
		if len(lacked) < len(run.Names) {
			memory.dictionaryVersions = memory.dictionaryVersions.With(version)
		}
		missing = append(missing, lacked...)
	}
	return missing
}

// fit returns those of some new names for which the dictionary has room.
// Before any is refused, it has unused ones reclaimed.
func (w *Writer) fit(ctx context.Context, fresh []string, held int, resolved *resolution) []string {
	if len(fresh) == 0 {
		return fresh
	}
	bytes := 0
	for _, name := range fresh {
		bytes += len(name)
	}
	// The names of other processes and of earlier runs are taken to be of the usual length.
	own := min(w.allocatedNames, held)
	heldBytes := (held-own)*uuidLength + own*w.allocatedBytes/max(w.allocatedNames, 1)
	resolved.mostNames = w.config.Limits.mostNames(ctx, w.store, (heldBytes+bytes)/(held+len(fresh)))
	if held+len(fresh) > resolved.mostNames/10*9 {
		w.store.RequestReclaim()
	}
	if held+len(fresh) <= resolved.mostNames {
		return fresh
	}
	if w.config.Reclaim != nil {
		removed, err := w.config.Reclaim(ctx)
		if removed > 0 {
			resolved.noRoom = redisrun.Fail(redisrun.Stale, errors.New("names have been reclaimed"))
			return nil
		}
		// A damaged key stops every reclaim, so waiting for one would be no use.
		if redisrun.CauseOf(err) != redisrun.BadKey {
			resolved.noRoom = err
		}
	}
	return fresh[:max(0, resolved.mostNames-held)]
}

// allocate gives the names ordinals and adds them to bits. It leaves in errs why a partition failed.
func (w *Writer) allocate(
	ctx context.Context, names []string, bits map[string]bitpage.Bit, errs *[bitpage.Partitions]error,
) {
	runs := slices.DeleteFunc(store.SplitNames(names), func(run store.NameRun) bool { return len(run.Names) == 0 })
	calls := make([]redisrun.Call, len(runs))
	lanes := make([]bitpage.Lane, len(runs))
	for i, run := range runs {
		c := w.newCall(allocateScript, run.Lane)
		c.Keys = append(c.Keys, w.store.Keys.Ordinals(run.Lane), w.store.Keys.Reclaiming(run.Lane))
		c.Args = redisrun.AppendPointers(c.Args, run.Names)
		c.ReplyBytes = len(run.Names) * store.OrdinalBytes
		calls[i] = c
		lanes[i] = run.Lane
	}
	for i, result := range w.run(ctx, calls, lanes) {
		allocation, err := runs[i].ScanAllocation(result, bits)
		if err != nil {
			errs[lanes[i].Partition()] = err
			continue
		}
		memory := &w.lanes[lanes[i]]
		w.store.NameCache.TakeAllocation(allocation, memory.eraseVersion, memory.dictionaryVersions)
		memory.dictionaryVersions = memory.dictionaryVersions.With(allocation.Version)
	}
}

// Limits is the most names and named events that a namespace may get.
type Limits struct {
	Names, Events int
	// NamesFitMemory lowers Names to what half of Redis's memory limit holds.
	NamesFitMemory bool
}

// uuidLength is that of a usual name.
const uuidLength = 36

// Now returns the limits that apply to the store's servers, for names as long as a UUID.
func (l Limits) Now(ctx context.Context, s *store.Store) Limits {
	return Limits{Names: l.mostNames(ctx, s, uuidLength), Events: l.Events}
}

func (l Limits) mostNames(ctx context.Context, s *store.Store, length int) int {
	if !l.NamesFitMemory {
		return l.Names
	}
	memory := s.Memory(ctx)
	if memory == 0 {
		return l.Names
	}
	return int(min(int64(l.Names), memory/2/store.NameBytes(max(length, uuidLength))))
}
