package bitpage

// JoinByEvent calls visit with the users that each event with a prefix has in some sheets.
// The users may share a sheet's memory.
//
// It visits an event once for each run of sheets of its slot, so give it the sheets slot by slot.
func JoinByEvent(sheets []Sheet, prefix string, visit func(event string, users Offsets)) {
	run := slotRun{indexes: map[string]int{}}
	for _, sheet := range sheets {
		isFirst := true
		sheet.EachWith(prefix, func(event []byte, users Offsets) {
			if isFirst {
				isFirst = false
				run.enter(SlotOf(string(event)), visit)
			}
			run.add(event, users)
		})
	}
	run.flush(visit)
}

// slotRun gathers the entries of one slot's sheets, so that each event's are joined once and not one by one.
type slotRun struct {
	slot    uint8
	indexes map[string]int
	events  []string
	// lists has the entries of each event. Past those it has empty lists, which are kept for their capacity.
	lists [][]Offsets
	// next is the index after the last entry's. Sheets of one slot mostly have the same events in the same order.
	next int
}

// enter begins a sheet.
func (r *slotRun) enter(slot uint8, visit func(event string, users Offsets)) {
	if slot != r.slot {
		r.flush(visit)
	}
	r.slot = slot
	r.next = 0
}

func (r *slotRun) add(event []byte, users Offsets) {
	i := r.next
	if i >= len(r.events) || r.events[i] != string(event) {
		i = r.indexOf(event)
	}
	r.lists[i] = append(r.lists[i], users)
	r.next = i + 1
}

func (r *slotRun) indexOf(event []byte) int {
	i, isKnown := r.indexes[string(event)]
	if isKnown {
		return i
	}
	i = len(r.events)
	r.events = append(r.events, string(event))
	r.indexes[r.events[i]] = i
	if i == len(r.lists) {
		r.lists = append(r.lists, nil)
	}
	return i
}

func (r *slotRun) flush(visit func(event string, users Offsets)) {
	for i, event := range r.events {
		visit(event, OffsetsOfAll(r.lists[i]))
		r.lists[i] = r.lists[i][:0]
	}
	r.events = r.events[:0]
	clear(r.indexes)
}
