package write

import (
	"context"
	_ "embed"
	"errors"
	"maps"
	"slices"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	//go:embed lua/allocate.lua
	allocateLua string

	allocateScript = newScript(store.OrdinalsLua, allocateLua)
)

// nameGenerationBytes bounds each of the two generations of each partition's cache.
const nameGenerationBytes = 2 << 20

// nameCache remembers recent ordinals. When the young generation is full the
// old one is dropped, which costs a look-up far less than an LRU list does.
type nameCache struct {
	young, old map[string]bitpage.Bit
	youngBytes int64
}

func (c *nameCache) get(name string) (bitpage.Bit, bool) {
	bit, known := c.young[name]
	if !known {
		if bit, known = c.old[name]; known {
			c.put(name, bit)
		}
	}
	return bit, known
}

func (c *nameCache) put(name string, bit bitpage.Bit) {
	if c.young == nil || c.youngBytes > nameGenerationBytes {
		c.old, c.young, c.youngBytes = c.young, map[string]bitpage.Bit{}, 0
	}
	c.young[name] = bit
	c.youngBytes += ident.NameHeapBytes(name)
}

// resolution is the places of some names. A name that has none is in a lane that has an error, or else noRoom applies.
type resolution struct {
	store.LookedUp
	// mostNames is the limit that applied. noRoom is nil if the names past it are to be refused, and otherwise why they wait.
	mostNames int
	noRoom    error
}

// resolve finds or allocates the ordinals of the entries' names.
func (w *Writer) resolve(ctx context.Context, entries []buffer.Entry) resolution {
	names := map[string]struct{}{}
	for _, entry := range entries {
		maps.Copy(names, entry.Users.Names)
	}
	resolved := resolution{LookedUp: store.LookedUp{Bits: make(map[string]bitpage.Bit, len(names))}}
	var missing []string
	for name := range names {
		if bit, known := w.lanes[bitpage.NameLane(name)].names.get(name); known {
			resolved.Bits[name] = bit
		} else {
			missing = append(missing, name)
		}
	}
	if len(missing) == 0 {
		return resolved
	}

	var required [bitpage.Partitions]store.DictionaryVersions
	for partition := range required {
		required[partition] = w.lanes[bitpage.PartitionLane(partition)].dictionaryVersions
	}
	found := w.store.LookUpEach(ctx, missing, required)
	resolved.Errs = found.Errs
	for partition, err := range found.Errs {
		if lane := bitpage.PartitionLane(partition); err == nil {
			w.lanes[lane].dictionaryVersions = found.Dictionary.Versions(lane)
		}
	}
	fresh := slices.DeleteFunc(missing, func(name string) bool {
		_, known := found.Bits[name]
		return known || found.Errs[bitpage.NameLane(name).Partition()] != nil
	})
	fresh = w.fit(ctx, fresh, found.Dictionary.Size(), &resolved)
	for _, name := range fresh {
		w.allocatedNames, w.allocatedBytes = w.allocatedNames+1, w.allocatedBytes+len(name)
	}
	for name, bit := range found.Bits {
		if found.Reclaiming&bit.Page.Lane.Set() != 0 { // allocating unmarks the name, under the process's receipt
			fresh = append(fresh, name)
		}
	}
	w.allocate(ctx, fresh, found.Bits, &resolved.Errs)

	for name, bit := range found.Bits {
		if resolved.Errs[bit.Page.Lane.Partition()] == nil {
			resolved.Bits[name] = bit
			w.lanes[bit.Page.Lane].names.put(name, bit)
		}
	}
	return resolved
}

// fit returns those of some new names for which the dictionary has room. Before any is refused, it has unused ones reclaimed.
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
	resolved.mostNames = w.limits.mostNames(ctx, w.store, (heldBytes+bytes)/(held+len(fresh)))
	if held+len(fresh) > resolved.mostNames/10*9 {
		w.store.NamesAreScarce.Store(true)
	}
	if held+len(fresh) <= resolved.mostNames {
		return fresh
	}
	if w.Reclaim != nil {
		// A damaged key stops every reclaim, so waiting for one would be no use.
		if removed, err := w.Reclaim(ctx); removed > 0 {
			resolved.noRoom = redisrun.Fail(redisrun.Stale, errors.New("names have been reclaimed"))
			return nil
		} else if redisrun.CauseOf(err) != redisrun.BadKey {
			resolved.noRoom = err
		}
	}
	return fresh[:max(0, resolved.mostNames-held)]
}

func (w *Writer) allocate(ctx context.Context, names []string, bits map[string]bitpage.Bit, errs *[bitpage.Partitions]error) {
	runs := slices.DeleteFunc(store.SplitNames(names), func(run store.NameRun) bool { return len(run.Names) == 0 })
	calls, lanes := make([]redisrun.Call, len(runs)), make([]bitpage.Lane, len(runs))
	for i, run := range runs {
		c := w.newCall(allocateScript, run.Lane)
		c.Keys, c.Args = append(c.Keys, w.store.Keys.Ordinals(run.Lane), w.store.Keys.Reclaiming(run.Lane)), redisrun.AppendPointers(c.Args, run.Names)
		c.ReplyBytes = len(run.Names) * store.OrdinalBytes
		calls[i], lanes[i] = c, run.Lane
	}
	for i, result := range w.run(ctx, calls, lanes) {
		if proof, err := runs[i].Scan(result, bits); err != nil {
			errs[lanes[i].Partition()] = err
		} else {
			w.lanes[lanes[i]].dictionaryVersions = w.lanes[lanes[i]].dictionaryVersions.With(proof)
		}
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
