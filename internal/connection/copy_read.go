package connection

import (
	"context"
	_ "embed"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

//go:embed lua/read.lua
var readSource string

var readScript = redisrun.NewScript(readSource)

const (
	// A round lists or loads at most so many patterns and events, and the script stops sooner if its reply is full.
	patternsInRound = 500
	eventsInRound   = 500

	// A copy that has fallen behind loads again if that is less work than reading the stream. An entry
	// counts as much as entrySize users, and up to fewEntries are always read.
	entrySize  = 10
	fewEntries = 100
)

// entryID is the ID of an entry of the stream: a time, a hyphen, and the entry's number in its epoch.
type entryID string

func (id entryID) number() int {
	_, digits, _ := strings.Cut(string(id), "-")
	number, _ := strconv.Atoi(digits)
	return number
}

// following returns the least ID that an entry after this one can have.
func (id entryID) following() string {
	milliseconds, _, _ := strings.Cut(string(id), "-")
	return milliseconds + "-" + strconv.Itoa(id.number()+1)
}

// position is how far a copy has followed the stream. The zero value is a copy that has read nothing.
type position struct {
	epoch string // "" while Redis has none
	last  entryID
	// lostAt is the last time, by Redis's clock, at which a holder was known to have found its changes lost.
	lostAt int64
	// reachedAt is when the copy last was at the stream's end, by the machine's clock.
	reachedAt time.Time
}

// readReply is what a round has read. All of it was true at one instant.
type readReply struct {
	began time.Time // by the machine's clock
	asOf  time.Time // by the aggregator's
	// isPlain is set if no script has vouched for the reply. See copy_poll.go.
	isPlain bool

	epoch       string
	head        entryID
	lostAt, now int64 // in milliseconds, by Redis's clock
	entries     []streamEntry
	listings    []eventsPage
	pages       []usersPage
	erasures    store.Erasures // only in a recovery
}

type streamEntry struct {
	id, previous entryID
	joined, left string
}

// eventsPage is some of the events of a pattern.
type eventsPage struct {
	pattern *selection
	events  string
	hasMore bool
}

// usersPage is some of the users of an event, which has size in all.
type usersPage struct {
	event  *eventCopy
	users  string
	cursor string
	size   int
}

// read asks Redis for the changes since the copy's position, and for a page of what is to be listed or loaded.
func (c *Copy) read(ctx context.Context, current *round) (readReply, error) {
	stored := c.config.Store
	calendar, err := stored.Calendar(ctx)
	if err != nil {
		return readReply{}, err
	}
	r := readReply{began: time.Now(), asOf: stored.Now().In(calendar.Zone)}
	if !current.isWanted {
		if isEnough, err := c.poll(ctx, &r); isEnough || err != nil {
			return r, err
		}
	}

	c.mu.Lock()
	patterns := slices.Clone(c.toList[:min(len(c.toList), patternsInRound)])
	events := slices.Clone(c.toLoad[:min(len(c.toLoad), eventsInRound)])
	call := c.readCall(patterns, events)
	needsErasures := c.needsErasures()
	if needsErasures {
		c.recovery.erasuresReadAt = r.began
	}
	erasedSince := c.recovery.since
	c.mu.Unlock()

	c.config.OnRead()
	if err := r.decode(stored.Redis.Run(ctx, call)[0], patterns, events); err != nil {
		return readReply{}, err
	}
	if needsErasures {
		// The erase log may be on a shard that is down. Erased users then go when the recovery ends.
		brief, cancel := context.WithTimeout(ctx, erasuresInterval/2)
		defer cancel()
		r.erasures, _ = stored.ErasuresSince(brief, erasedSince)
	}
	return r, nil
}

func (c *Copy) readCall(patterns []*selection, events []*eventCopy) redisrun.Call {
	keys := c.config.Store.Keys
	call := readScript.Call(
		[]string{keys.ConnectionState(), keys.ConnectionChanges(), keys.ConnectedEvents()},
		c.position.epoch, string(c.position.last), c.position.last.following(), redisrun.ScriptBytes, len(patterns))
	for _, s := range patterns {
		prefix := strings.TrimSuffix(s.selector, "*")
		from := "[" + prefix
		if s.lastListed != "" {
			from = "(" + s.lastListed
		}
		call.Args = append(call.Args, from, "("+prefix+"\xff") // a byte that UTF-8 does not have
	}
	for _, e := range events {
		call.Keys = append(call.Keys, keys.Connected(e.name))
		call.Args = append(call.Args, e.name, e.cursor)
	}
	call.IsQuick = len(patterns)+len(events) == 0
	return call
}

func (r *readReply) decode(result redisrun.Result, patterns []*selection, events []*eventCopy) error {
	var entries string
	var listings, pages redisrun.Reply
	if err := result.Scan(&r.epoch, (*string)(&r.head), &r.lostAt, &r.now, &entries, &listings, &pages); err != nil {
		return err
	}
	for fields := strings.Split(entries, "\x00"); len(fields) >= 4; fields = fields[4:] {
		r.entries = append(r.entries, streamEntry{entryID(fields[0]), entryID(fields[1]), fields[2], fields[3]})
	}
	for i, item := range slices.Collect(slices.Chunk(listings, 2)) {
		page := eventsPage{pattern: patterns[i]}
		if err := item.Scan(&page.events, &page.hasMore); err != nil {
			return err
		}
		r.listings = append(r.listings, page)
	}
	for i, item := range slices.Collect(slices.Chunk(pages, 3)) {
		page := usersPage{event: events[i]}
		if err := item.Scan(&page.users, &page.cursor, &page.size); err != nil {
			return err
		}
		r.pages = append(r.pages, page)
	}
	return nil
}

// apply takes in what a round has read, and reports whether the copy is at the end of the stream.
func (c *Copy) apply(r readReply) (reachedEnd bool) {
	if c.failure != nil && c.recovery.isOn() {
		c.extendRecovery(0) // the holders could not send anything meanwhile
		c.recovery.doubtsLeavesUntil = c.recovery.doubtsLeavesUntil.Add(r.began.Sub(c.position.reachedAt))
	}
	c.failure = nil
	c.noteLoss(r)

	switch {
	case c.position.last == "":
		c.applyPages(r)
	case !c.followStream(r):
		c.loadAgain()
	case c.position.last != r.head:
		return false
	default:
		c.applyPages(r)
	}
	c.position = position{epoch: r.epoch, last: r.head, lostAt: r.lostAt, reachedAt: r.began}
	c.advanceRecovery(r)

	if !r.isPlain {
		c.readAt, c.scriptAt = r.asOf, r.began
	}
	if len(c.reloading) == 0 {
		c.viewsAsOf.Store(new(r.asOf))
	}
	return true
}

// noteLoss starts or extends the recovery if Redis has lost changes.
func (c *Copy) noteLoss(r readReply) {
	at := c.position
	switch {
	case r.lostAt > at.lostAt:
		// This also dates a loss that the copy, having been idle or cut off, notices only now.
		// A loss that seems to lie ahead was noted before Redis's clock was set back.
		c.extendRecovery(time.Duration(max(r.now-r.lostAt, 0)) * time.Millisecond)
		c.position.lostAt = r.lostAt
	case at.epoch == "":
	case r.epoch != at.epoch,
		r.head != at.last && r.head.number() <= at.last.number(),
		len(r.entries) > 0 && r.entries[0].previous != at.last && r.entries[0].id.number() <= at.last.number()+1:
		c.extendRecovery(0)
	}
}

// followStream applies the entries. It reports false if the copy cannot reach the head by
// the stream, or only with more work than loading again would be.
func (c *Copy) followStream(r readReply) bool {
	// Without a loss, nobody was connected before the first epoch. After one, users may have outlived the state.
	isFirstEpoch := c.position.epoch == "" && r.lostAt == 0
	if c.position.epoch != r.epoch && !isFirstEpoch {
		return false
	}
	c.position.epoch = r.epoch
	for _, entry := range r.entries {
		if entry.previous != c.position.last {
			return false
		}
		c.applyPairs(entry.joined, func(e *eventCopy, id string) { c.setStored(e, id, true) })
		c.applyPairs(entry.left, c.leave)
		c.position.last = entry.id
	}
	if c.position.last == r.head {
		return true
	}
	behind := r.head.number() - c.position.last.number()
	return len(r.entries) > 0 && behind <= max(fewEntries, c.size/entrySize)
}

func (c *Copy) applyPairs(pairs string, apply func(e *eventCopy, id string)) {
	for text := range linesOf(pairs) {
		pair := ParsePair(text)
		if e := c.event(pair.Event); e != nil {
			apply(e, pair.User)
		}
	}
}

func (c *Copy) loadAgain() {
	if c.recovery.isOn() {
		c.recovery.doubtsLeavesUntil = time.Now().Add(3 * c.config.Lease)
	}
	for _, s := range c.selections {
		if ident.IsPattern(s.selector) {
			c.startListing(s)
		}
	}
	for e := range c.eventsOf("*") {
		c.startLoading(e)
	}
	c.reloading = slices.Collect(maps.Values(c.selections))
}

// applyPages takes in pages that were read at the copy's position. The stream keeps them current from then on.
func (c *Copy) applyPages(r readReply) {
	for _, page := range r.listings {
		if !page.pattern.isListing {
			continue // released meanwhile
		}
		for name := range linesOf(page.events) {
			page.pattern.lastListed = c.event(name).name
		}
		page.pattern.isListing = page.hasMore
	}
	for _, page := range r.pages {
		if page.event.isLoading() {
			c.applyUsers(page)
		}
	}
	c.pruneQueues()

	// The script reads each event to its end while it has room, so only the last may have been cut short.
	// That one goes to the back, so that a large event does not hold up the small ones.
	if len(r.pages) > 0 && len(c.toLoad) > 0 && c.toLoad[0] == r.pages[len(r.pages)-1].event {
		c.toLoad = append(c.toLoad[1:], c.toLoad[0])
	}
}

// applyUsers goes by the number of users, and not by the cursor, to tell that the event is complete.
// A scan can miss users after a failover, and on the embedded store. It then goes round again.
func (c *Copy) applyUsers(page usersPage) {
	e := page.event
	if page.size > c.maxSize {
		for _, s := range slices.Collect(c.index.Selecting(e.name)) {
			c.refuse(s)
		}
		return
	}
	for id := range linesOf(page.users) {
		c.setStored(e, id, true)
	}
	switch {
	case e.stored < page.size:
		e.cursor = strings.Clone(page.cursor)
	case e.stored > page.size: // something else than a holder has removed users
		c.startLoading(e)
	default:
		e.cursor = ""
		c.countLoading(e, -1)
		c.removeAbsent(e)
	}
}

func linesOf(text string) iter.Seq[string] {
	return strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' })
}
