package store

import (
	"context"
	"slices"

	"github.com/rollcall/rollcall/internal/ident"
)

var allocateScript = loadScript("allocate")

// nameGenerationBytes bounds each of the two generations of each partition's cache.
const nameGenerationBytes = 2 << 20

// nameCache remembers recent ordinals. When the young generation is full the
// old one is dropped, which costs a look-up far less than an LRU list does.
type nameCache struct {
	young, old map[string]Bit
	youngBytes int64
}

func (c *nameCache) get(name string) (Bit, bool) {
	bit, known := c.young[name]
	if !known {
		if bit, known = c.old[name]; known {
			c.put(name, bit)
		}
	}
	return bit, known
}

func (c *nameCache) put(name string, bit Bit) {
	if c.young == nil || c.youngBytes > nameGenerationBytes {
		c.old, c.young, c.youngBytes = c.young, map[string]Bit{}, 0
	}
	c.young[name] = bit
	c.youngBytes += ident.NameHeapBytes(name)
}

// resolution is the places of a batch's names. A name without one is in a
// lane that has an error, or else the dictionary has no room for it.
type resolution struct {
	bits map[string]Bit
	errs [Partitions]error
}

// resolve finds or allocates the ordinals of distinct names in two round trips at most.
func (w *Writer) resolve(ctx context.Context, names map[string]struct{}) resolution {
	resolved := resolution{bits: make(map[string]Bit, len(names))}
	var missing []string
	for name := range names {
		if bit, known := w.lanes[nameLane(name)].names.get(name); known {
			resolved.bits[name] = bit
		} else {
			missing = append(missing, name)
		}
	}
	if len(missing) == 0 {
		return resolved
	}

	var required [Partitions]proofs
	for partition := range required {
		required[partition] = w.lanes[partitionLane(partition)].proofs
	}
	found := w.store.lookUp(ctx, missing, required)
	resolved.errs = found.errs
	room := w.store.config.MaxNames
	for partition, view := range found.dictionary.partitions {
		room -= view.size
		if found.errs[partition] == nil {
			w.lanes[partitionLane(partition)].proofs = view.proofs
		}
	}
	fresh := slices.DeleteFunc(missing, func(name string) bool {
		_, known := found.bits[name]
		return known || found.errs[nameLane(name).partition()] != nil
	})
	w.allocate(ctx, fresh[:max(0, min(room, len(fresh)))], found.bits, &resolved.errs)

	for name, bit := range found.bits {
		if resolved.errs[bit.Page.Lane.partition()] == nil {
			resolved.bits[name] = bit
			w.lanes[bit.Page.Lane].names.put(name, bit)
		}
	}
	return resolved
}

func (w *Writer) allocate(ctx context.Context, names []string, bits map[string]Bit, errs *[Partitions]error) {
	runs := slices.DeleteFunc(splitNames(names), func(run nameRun) bool { return len(run.names) == 0 })
	for trip := range slices.Chunk(runs, scriptsPerNameTrip) {
		calls, lanes := make([]call, len(trip)), make([]Lane, len(trip))
		for i, run := range trip {
			calls[i], lanes[i] = w.admittedCall(allocateScript, run.lane), run.lane
			calls[i].keys = append(calls[i].keys, w.store.keys.ordinals(run.lane))
			calls[i].args = run.appendTo(calls[i].args)
		}
		for i, result := range w.runAdmitted(ctx, calls, lanes) {
			if result.err != nil {
				errs[lanes[i].partition()] = result.err
				continue
			}
			memory := &w.lanes[lanes[i]]
			memory.proofs = memory.proofs.with(trip[i].read(result.list(1), bits))
		}
	}
}
