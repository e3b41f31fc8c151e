package store

import (
	"context"
	"slices"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var allocateScript = redisrun.NewGrowingScript(lua("common", "allocate"))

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

// resolution is the places of a batch's names. A name without one is in a
// lane that has an error, or else the dictionary has no room for it.
type resolution struct {
	bits map[string]bitpage.Bit
	errs [bitpage.Partitions]error
}

// resolve finds or allocates the ordinals of distinct names: first it looks all of them up.
func (w *Writer) resolve(ctx context.Context, names map[string]struct{}) resolution {
	resolved := resolution{bits: make(map[string]bitpage.Bit, len(names))}
	var missing []string
	for name := range names {
		if bit, known := w.lanes[bitpage.NameLane(name)].names.get(name); known {
			resolved.bits[name] = bit
		} else {
			missing = append(missing, name)
		}
	}
	if len(missing) == 0 {
		return resolved
	}

	var required [bitpage.Partitions]proofs
	for partition := range required {
		required[partition] = w.lanes[bitpage.PartitionLane(partition)].proofs
	}
	found := w.store.lookUp(ctx, missing, required)
	resolved.errs = found.errs
	room := w.store.config.MaxNames
	for partition, view := range found.dictionary.partitions {
		room -= view.size
		if found.errs[partition] == nil {
			w.lanes[bitpage.PartitionLane(partition)].proofs = view.proofs
		}
	}
	fresh := slices.DeleteFunc(missing, func(name string) bool {
		_, known := found.bits[name]
		return known || found.errs[bitpage.NameLane(name).Partition()] != nil
	})
	w.allocate(ctx, fresh[:max(0, min(room, len(fresh)))], found.bits, &resolved.errs)

	for name, bit := range found.bits {
		if resolved.errs[bit.Page.Lane.Partition()] == nil {
			resolved.bits[name] = bit
			w.lanes[bit.Page.Lane].names.put(name, bit)
		}
	}
	return resolved
}

func (w *Writer) allocate(ctx context.Context, names []string, bits map[string]bitpage.Bit, errs *[bitpage.Partitions]error) {
	runs := slices.DeleteFunc(splitNames(names), func(run nameRun) bool { return len(run.names) == 0 })
	calls, lanes := make([]redisrun.Call, len(runs)), make([]bitpage.Lane, len(runs))
	for i, run := range runs {
		c := w.admittedCall(allocateScript, run.lane)
		c.Keys, c.Args = append(c.Keys, w.store.keys.ordinals(run.lane)), appendPointers(c.Args, run.names)
		c.ReplyBytes = len(run.names) * ordinalBytes
		calls[i], lanes[i] = c, run.lane
	}
	for i, result := range w.runAdmitted(ctx, calls, lanes) {
		if proof, err := runs[i].scan(result, bits); err != nil {
			errs[lanes[i].Partition()] = err
		} else {
			w.lanes[lanes[i]].proofs = w.lanes[lanes[i]].proofs.with(proof)
		}
	}
}
