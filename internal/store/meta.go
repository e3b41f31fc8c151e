package store

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

// The fields of the meta. Some scripts spell them too, and docs/storage.md describes them.
const (
	formatField        = "format"
	epochField         = "epoch"
	originField        = "origin"
	createdField       = "created"
	zoneField          = "zone"
	lostAtField        = "lost_at"
	restoredField      = "restored"
	resentField        = "resent"
	settledField       = "settled"
	evictedAtField     = "evicted_at"
	daysEvictedAtField = "days_evicted_at"
	noTTLField         = "no_ttl"
	noTTLAtField       = "no_ttl_at"
	eraseNoticeField   = "erase_notice"
	removalsField      = "removals"
	droppingField      = "dropping"
	droppedField       = "dropped"
	reclaimedForField  = "reclaimed_for"
	reclaimWeekField   = "reclaim_week"
	keepLeaseField     = "keep_lease"
	reclaimLeaseField  = "reclaim_lease"
	noTTLLeaseField    = "no_ttl_lease"
	sheetsField        = "sheets"
	rebuiltField       = "rebuilt"
	damagedListField   = "damaged:events"
	damagedEventPrefix = "damaged:pages:"
	unusedListField    = "unused:events"
	unusedEventPrefix  = "unused:pages:"
)

func laneField(lane bitpage.Lane) string { return "lane:" + lane.String() }

var refusedFields = [limits]string{"refused:names", "refused:events", "refused:buffer"}

// How sure a script is that it has found damage. See lua/registry.lua.
const (
	maybeDamaged  = "maybe"
	surelyDamaged = "surely"
)

// Meta is the hash that describes a namespace, as it was at one instant. Times are Unix seconds.
// A field that is missing or damaged reads as its zero value.
type Meta struct {
	// Epoch is a token that changes whenever the meta has been lost and written anew.
	Epoch string
	// Origin identifies the namespace in its backups. Unlike the epoch, it outlasts the restart of an embedded store.
	Origin  string
	Created int64
	// LaneEpochs has the epoch of each lane that has been written to.
	LaneEpochs [bitpage.Lanes]string

	// LostAt is the time before which history may be missing.
	LostAt int64
	// EverLost is set once a loss has been recorded, even if a restore has made up for it.
	EverLost bool
	// EvictedAt is a time after the latest eviction of any key.
	EvictedAt int64
	// TTLsRemovedAt is when history was last known to have no TTLs, by Redis's clock.
	TTLsRemovedAt int64

	// EraseNotice changes whenever a user has been erased.
	EraseNotice string
	// Removals counts the erases and the drops.
	Removals int64
	// Drop is the drop that is under way, if IsDropping is set.
	Drop       Drop
	IsDropping bool

	// ReclaimedFor describes the state of the namespace for which unused names were last looked for.
	ReclaimedFor string
	// ReclaimWeek is when the present week between two regular reclaims began, by Redis's clock.
	ReclaimWeek int64
	// Rebuilt changes whenever an event's registry entries have been rebuilt.
	Rebuilt string

	format       string
	zone         string
	keepRevision int64
	registryEra  string // see Metadata.RegistryEra
	// resentAt is when a process last began to send its marks again, by Redis's clock.
	resentAt int64
	// daysEvictedAt is a time after the latest eviction that may have taken a day.
	daysEvictedAt int64
	// noTTL is set once history goes without TTLs.
	noTTL bool
	// listDamage says whether a script has found that the list of events lacks some, and how surely.
	listDamage string
	// sheetPages is the pages that have sheets. If the list is damaged, it may lack some.
	sheetPages         sheetPages
	sheetListIsDamaged bool

	// stored is the text of each field, which a compare-and-set must quote exactly. It never changes.
	// The methods below parse the fields that are too costly to parse for every query.
	stored map[string]string
}

func parseMeta(hash map[string]string) Meta {
	m := Meta{
		Epoch:         hash[epochField],
		Origin:        cmp.Or(hash[originField], hash[epochField]),
		Created:       numberOrZero(hash[createdField]),
		LostAt:        numberOrZero(hash[lostAtField]),
		EverLost:      hash[lostAtField] != "",
		EvictedAt:     numberOrZero(hash[evictedAtField]),
		TTLsRemovedAt: numberOrZero(hash[noTTLAtField]),
		EraseNotice:   hash[eraseNoticeField],
		Removals:      numberOrZero(hash[removalsField]),
		ReclaimedFor:  hash[reclaimedForField],
		ReclaimWeek:   numberOrZero(hash[reclaimWeekField]),
		Rebuilt:       hash[rebuiltField],
		format:        hash[formatField],
		zone:          hash[zoneField],
		keepRevision:  numberOrZero(hash[revisionField]),
		registryEra:   hash[epochField] + " " + hash[droppedField] + " " + hash[revisionField],
		resentAt:      numberOrZero(hash[resentField]),
		daysEvictedAt: numberOrZero(hash[daysEvictedAtField]),
		noTTL:         hash[noTTLField] != "",
		listDamage:    hash[damagedListField],
		stored:        hash,
	}
	for lane := range bitpage.Lanes {
		m.LaneEpochs[lane] = hash[laneField(lane)]
	}
	m.sheetPages, m.sheetListIsDamaged = parseSheetPages(hash[sheetsField])
	m.Drop, m.IsDropping = ParseDrop(hash[droppingField])
	if m.TTLsRemovedAt == 0 { // while days have TTLs, any eviction may take one
		m.daysEvictedAt = m.EvictedAt
	}
	return m
}

func numberOrZero(text string) int64 {
	if text == "" { // most fields are missing, and a failed parse allocates
		return 0
	}
	number, _ := strconv.ParseInt(text, 10, 64)
	return number
}

// UsedLanes returns the lanes that have been written to.
func (m *Meta) UsedLanes() (lanes bitpage.LaneSet) {
	for lane := range bitpage.Lanes {
		if m.LaneEpochs[lane] != "" {
			lanes |= lane.Set()
		}
	}
	return lanes
}

// OwnsLane reports whether a lane was opened under this meta, whose epoch then starts the lane's.
func (m *Meta) OwnsLane(laneEpoch string) bool { return strings.HasPrefix(laneEpoch, m.Epoch) }

// Drop is the removal of an event. Each drop in a namespace has a higher number than the one before.
type Drop struct {
	Number int64
	Event  string
}

// ParseDrop reads "NUMBER EVENT".
func ParseDrop(text string) (drop Drop, ok bool) {
	if text == "" {
		return Drop{}, false
	}
	digits, event, _ := strings.Cut(text, " ")
	number, err := strconv.ParseInt(digits, 10, 64)
	return Drop{number, event}, err == nil && event != ""
}

// RestoredUntil returns the time before which a restore has made up for the loss at lostAt, or 0.
//
// The field is "LOST_AT UNTIL". It names its loss so that a later one covers all history again,
// whichever release records it.
func (m *Meta) RestoredUntil(lostAt int64) int64 {
	if lostAt == 0 { // as nearly always, and a failed parse is slow
		return 0
	}
	var loss, until int64
	if _, err := fmt.Sscan(m.stored[restoredField], &loss, &until); err != nil || loss != lostAt {
		return 0
	}
	return until
}

func formatRestored(lostAt, until int64) string { return fmt.Sprint(lostAt, until) }

// isDamaged reports whether a script has found that the registry lacks entries of the event.
func (m *Meta) isDamaged(event string) bool { return m.stored[damagedEventPrefix+event] != "" }

// damagedEvents returns the events whose registry entries a script has found to be incomplete.
func (m *Meta) damagedEvents() (events []string) {
	for field := range m.stored {
		if event, ok := strings.CutPrefix(field, damagedEventPrefix); ok {
			events = append(events, event)
		}
	}
	return events
}

// refused returns the spans of time in which marks were refused at a limit, from "START-END ...".
func (m *Meta) refused(limit Limit) (spans []calendar.Span) {
	for field := range strings.FieldsSeq(m.stored[refusedFields[limit]]) {
		var span calendar.Span
		if _, err := fmt.Sscanf(field, "%d-%d", &span.Start, &span.End); err == nil {
			spans = append(spans, span)
		}
	}
	return spans
}

func formatSpans(spans []calendar.Span) string {
	fields := make([]string, len(spans))
	for i, span := range spans {
		fields[i] = fmt.Sprintf("%d-%d", span.Start, span.End)
	}
	return strings.Join(fields, " ")
}

// settledHeads is where, in each lane's journal, the writes of the processes that have closed end.
type settledHeads [bitpage.Lanes]int64

// settled reads "LANE:HEAD:EPOCH ...". EPOCH is a hash of the lane's epoch. An entry with another one
// does not count, since a lane that was lost begins its journal anew.
func (m *Meta) settled() (heads settledHeads) {
	for field := range strings.FieldsSeq(m.stored[settledField]) {
		var lane bitpage.Lane
		var head int64
		var epoch uint32
		_, err := fmt.Sscanf(field, "%d:%d:%x", &lane, &head, &epoch)
		if err == nil && lane < bitpage.Lanes && epoch == m.laneEpochHash(lane) {
			heads[lane] = head
		}
	}
	return heads
}

func (m *Meta) formatSettled(heads settledHeads) string {
	var fields []string
	for lane := range bitpage.Lanes {
		if heads[lane] > 0 {
			fields = append(fields, fmt.Sprintf("%d:%d:%x", lane, heads[lane], m.laneEpochHash(lane)))
		}
	}
	return strings.Join(fields, " ")
}

func (m *Meta) laneEpochHash(lane bitpage.Lane) uint32 {
	return uint32(xxhash.Sum64String(m.LaneEpochs[lane]))
}

// revisionField holds KeepRevision in the meta and in a lane's state.
const revisionField = "keep_revision"

// The other fields of a KeepPolicy.
const (
	nextField        = "keep_next"
	formerField      = "keep_former"
	erasesSinceField = "erases_since"
)

func keepField(tier calendar.Tier) string    { return "keep_" + tier.String() + "s" }
func earlierField(tier calendar.Tier) string { return "earlier_" + tier.String() + "s" }
func wholeField(tier calendar.Tier) string   { return "whole_" + tier.String() + "s" }

// AppendFields appends the retention as the fields and values of a hash.
func (p KeepPolicy) AppendFields(args []any) []any {
	args = append(args,
		revisionField, p.KeepRevision,
		erasesSinceField, p.ErasesSince,
		nextField, formatDurations(p.Calendar.Next[:]),
		formerField, formatDurations(p.Calendar.Former[:]))
	for _, tier := range calendar.Tiers {
		args = append(args,
			keepField(tier), calendar.FormatDuration(p.Calendar.Keep[tier]),
			earlierField(tier), formatDurations(p.earlier[tier]),
			wholeField(tier), p.Calendar.WholeSince[tier])
	}
	return args
}

func formatDurations(durations []time.Duration) string {
	var texts []string
	for _, d := range durations {
		if d != 0 {
			texts = append(texts, calendar.FormatDuration(d))
		}
	}
	return strings.Join(texts, " ")
}

// parseKeepPolicy reads the retention from the meta, or from a lane's copy. It leaves the zone unset.
// A damaged field is an error, since a guess could delete history.
func parseKeepPolicy(hash map[string]string) (KeepPolicy, error) {
	fields := strictFields{hash: hash}
	var policy KeepPolicy
	policy.KeepRevision = fields.number(revisionField)
	policy.ErasesSince = fields.number(erasesSinceField)
	policy.Calendar.Next = fields.keep(nextField)
	policy.Calendar.Former = fields.keep(formerField)
	for _, tier := range calendar.Tiers {
		policy.Calendar.Keep[tier] = fields.duration(keepField(tier))
		policy.earlier[tier] = fields.durations(earlierField(tier))
		policy.Calendar.WholeSince[tier] = fields.number(wholeField(tier))
	}
	if fields.err != nil {
		return KeepPolicy{}, fields.err
	}
	if err := policy.Calendar.Keep.Check(); err != nil {
		return KeepPolicy{}, errors.New(err.Error()) // without its kind: the fault is the key's, not the caller's
	}
	return policy, nil
}

// strictFields parses the fields of a hash, and remembers the first that is damaged.
type strictFields struct {
	hash map[string]string
	err  error
}

func (f *strictFields) check(field string, valid bool) {
	if !valid && f.err == nil {
		f.err = fmt.Errorf("%s is %.40q", field, f.hash[field])
	}
}

func (f *strictFields) number(field string) int64 {
	value, err := strconv.ParseInt(cmp.Or(f.hash[field], "0"), 10, 64)
	f.check(field, err == nil)
	return value
}

func (f *strictFields) durations(field string) (all []time.Duration) {
	for text := range strings.FieldsSeq(f.hash[field]) {
		d, err := calendar.ParseDuration(text)
		f.check(field, err == nil && d > 0)
		all = append(all, d)
	}
	return all
}

func (f *strictFields) duration(field string) time.Duration {
	all := f.durations(field)
	f.check(field, len(all) == 1)
	return cmp.Or(all...)
}

// keep reads a duration for every tier, or none.
func (f *strictFields) keep(field string) (keep calendar.Keep) {
	all := f.durations(field)
	f.check(field, len(all) == 0 || (len(all) == len(keep) && calendar.Keep(all).Check() == nil))
	copy(keep[:], all)
	return keep
}

// Format is the version of what a namespace stores. Old keys outlive a release:
// docs/storage.md describes them, and golden tests pin them.
const Format = 2

// The values of the meta's format field that can be opened.
const (
	firstFormat   = "1"
	currentFormat = "2"
)

func isKnownFormat(format string) bool {
	return format == currentFormat || format == firstFormat
}
