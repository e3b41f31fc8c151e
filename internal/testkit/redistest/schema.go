package redistest

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // for the namespace's zone

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/cespare/xxhash/v2"
)

// This file is docs/storage.md as a check. It must not import the product.

// keyKind is a row of that page's tables of keys.
type keyKind struct {
	redisType string
	expires   bool
	// suffix is what follows the kind's name.
	suffix *regexp.Regexp
	// check looks at the value, if there is more to say of it.
	check func(l *lane, name string, key Key)
}

const bucketAndPage = `^:(d\d{8}|[mh]\d{8}T\d{4}):(\d+):`

var (
	namespacedKey = regexp.MustCompile(`(?s)^([^{}]+):\{([^{}]*)\}:(.*)$`)
	dataLane      = regexp.MustCompile(`^(i\d|i1[0-5]|n[0-7])$`)

	nothing      = regexp.MustCompile(`^$`)
	anyText      = regexp.MustCompile(`^:.+$`)
	pageOfEvent  = regexp.MustCompile(bucketAndPage + `(.+)$`)
	pageOfSheets = regexp.MustCompile(bucketAndPage + `(\d+)$`)
	pageOfMonth  = regexp.MustCompile(`^:\d{6}:\d+:.+$`)

	metaKinds = map[string]keyKind{
		"state":   {"hash", false, nothing, nil},
		"events":  {"set", false, nothing, nil},
		"pages":   {"hash", false, anyText, nil},
		"receipt": {"string", true, anyText, nil},
		"expiry":  {"zset", false, nothing, nil},
	}
	laneKinds = map[string]keyKind{
		"plain":        {"string", true, pageOfEvent, (*lane).checkPlain},
		"packed":       {"string", true, pageOfEvent, (*lane).checkPacked},
		"sheet":        {"string", true, pageOfSheets, (*lane).checkSheet},
		"summary":      {"string", true, pageOfMonth, (*lane).checkSummary},
		"summaries":    {"hash", false, nothing, nil},
		"journal":      {"zset", true, nothing, nil},
		"busy":         {"zset", true, nothing, nil},
		"state":        {"hash", false, nothing, nil},
		"unpacked":     {"zset", true, nothing, nil},
		"receipt":      {"string", true, anyText, nil},
		"erased":       {"zset", true, nothing, nil},
		"never_marked": {"set", true, nothing, nil},
		"ordinals":     {"hash", false, nothing, nil},
		"names":        {"hash", false, nothing, nil},
		"erasing":      {"set", false, nothing, nil},
		"erasing_from": {"set", false, nothing, nil},
		"reclaiming":   {"set", true, nothing, nil},
		"expiry":       {"zset", false, nothing, nil},
		"scratch":      {"string", true, anyText, (*lane).checkScratch},
	}
)

// lane is the keys of one namespace that share a hash tag.
type lane struct {
	prefix, tag string
	// keys is by the name that follows the tag.
	keys map[string]Key
	// meta is the namespace's meta lane, which has no keys if it is missing.
	meta *lane
	zone *time.Location // of a meta lane

	members    map[string]map[string]bool // of the sets and sorted sets that has has looked at
	named      *roaring.Bitmap            // the ordinals that have a name
	violations []Violation
}

// Violations returns what is wrong with the keys of any namespaces. It ignores keys without a hash tag.
func Violations(keys []Key) (all []Violation) {
	lanes := map[[2]string]*lane{}
	laneOf := func(prefix, tag string) *lane {
		id := [2]string{prefix, tag}
		if lanes[id] == nil {
			lanes[id] = &lane{prefix: prefix, tag: tag, keys: map[string]Key{}, members: map[string]map[string]bool{}}
		}
		return lanes[id]
	}
	for _, key := range keys {
		if parts := namespacedKey.FindStringSubmatch(key.Name); parts != nil {
			l := laneOf(parts[1], parts[2])
			l.keys[parts[3]] = key
			l.meta = laneOf(parts[1], "meta")
		}
	}
	for _, l := range lanes {
		l.check()
		all = append(all, l.violations...)
	}
	slices.SortFunc(all, func(a, b Violation) int { return cmp.Compare(a.Key, b.Key) })
	return all
}

func (l *lane) fail(invariant Invariant, name, format string, args ...any) {
	key := l.prefix + ":{" + l.tag + "}:" + name
	l.violations = append(l.violations, Violation{invariant, key, fmt.Sprintf(format, args...)})
}

// has reports whether a set or a sorted set of the lane has a member.
func (l *lane) has(name, member string) bool {
	if l.members[name] == nil {
		l.members[name] = map[string]bool{}
		for _, m := range l.keys[name].Set {
			l.members[name][m] = true
		}
		for _, m := range l.keys[name].Sorted {
			l.members[name][string(m.Member)] = true
		}
	}
	return l.members[name][member]
}

// number returns a field of the lane's state, or 0.
func (l *lane) number(field string) int {
	n, _ := strconv.Atoi(l.keys["state"].Hash[field])
	return n
}

func (l *lane) holdsNames() bool { return strings.HasPrefix(l.tag, "n") }

func (l *lane) check() {
	var kinds map[string]keyKind
	switch {
	case l.tag == "meta":
		kinds = metaKinds
	case l.tag == "conn":
		kinds = l.connectionKinds()
		l.checkConnections()
	case l.tag == "arrivals":
		kinds = arrivalKinds
	case dataLane.MatchString(l.tag):
		kinds = laneKinds
		l.checkJournal()
		l.checkDictionary()
	}
	for name, key := range l.keys {
		kindName, _, _ := strings.Cut(name, ":")
		kind, isKnown := kinds[kindName]
		switch {
		case !isKnown || !kind.suffix.MatchString(name[len(kindName):]):
			l.fail(KnownKeys, name, "is not in the schema")
		case key.Type() != kind.redisType:
			l.fail(KnownKeys, name, "has the type %s, want %s", key.Type(), kind.redisType)
		default:
			l.checkLifetime(name, key, kind.expires)
			if kind.check != nil {
				kind.check(l, name, key)
			}
		}
	}
}

func (l *lane) checkLifetime(name string, key Key, expires bool) {
	switch {
	case !expires && key.TTL > 0:
		l.fail(Expiring, name, "has a TTL of %v, want none", key.TTL)
	case expires && key.TTL == 0 && !l.has("expiry", expiryMember(name)):
		l.fail(Expiring, name, "has neither a TTL nor a place on the expiry list")
	}
}

// expiryMember returns what stands for a key on the expiry list. Minutes and hours are never on it.
func expiryMember(name string) string {
	switch kind, rest, _ := strings.Cut(name, ":"); {
	case (kind == "plain" || kind == "packed") && rest[0] == 'd':
		return "page:" + rest
	case kind == "sheet" && rest[0] == 'd':
		return "sheets:" + rest[:strings.LastIndex(rest, ":")]
	}
	return name
}

func (l *lane) checkScratch(name string, _ Key) { l.fail(NoScratch, name, "was left behind") }

// pageName is the parts of the name of a plain key, a packed key or a sheet.
type pageName struct {
	whole, bucket, eventOrSlot string
	number                     int
}

func splitPageName(name string) pageName {
	parts := strings.SplitN(name, ":", 4)
	number, _ := strconv.Atoi(parts[2])
	return pageName{whole: name, bucket: parts[1], number: number, eventOrSlot: parts[3]}
}

func (l *lane) checkPlain(name string, key Key) {
	if !l.has("unpacked", strings.TrimPrefix(name, "plain:")) {
		l.fail(ListedForPacking, name, "is not in unpacked")
	}
	l.checkOwnPage(splitPageName(name), decodePlain(key.String))
}

func (l *lane) checkPacked(name string, key Key) {
	users, err := decodePacked(key.String)
	if err != nil {
		l.fail(SoundValues, name, "%v", err)
		return
	}
	l.checkOwnPage(splitPageName(name), users)
}

func (l *lane) checkSummary(name string, key Key) {
	users, err := decodePacked(key.String)
	if err != nil {
		l.fail(SoundValues, name, "%v", err)
		return
	}
	l.checkUsers(splitPageName(name), users)
	if _, isListed := l.keys["summaries"].Hash[strings.TrimPrefix(name, "summary:")]; !isListed {
		l.fail(Registered, name, "is not in summaries")
	}
}

func (l *lane) checkOwnPage(page pageName, users *roaring.Bitmap) {
	l.checkUsers(page, users)
	l.checkRegistered(page, page.eventOrSlot, fmt.Sprint(l.tag, ":", page.number))
}

func (l *lane) checkSheet(name string, key Key) {
	entries, err := decodeSheet(key.String)
	if err != nil {
		l.fail(SoundValues, name, "%v", err)
		return
	}
	page := splitPageName(name)
	for event, users := range entries {
		const slots = 64
		if slot := xxhash.Sum64String(event) % slots; fmt.Sprint(slot) != page.eventOrSlot {
			l.fail(SoundValues, name, "has the event %q of slot %d", event, slot)
		}
		l.checkUsers(page, users)
		l.checkRegistered(page, event, "sheets")
	}
	// A list that is missing is rebuilt from the lanes by whoever needs it.
	list, isListed := l.meta.keys["state"].Hash["sheets"]
	if isListed && !slices.Contains(strings.Fields(list), fmt.Sprint(l.tag, ":", page.number)) {
		l.fail(Registered, name, "is of a page that the meta's list %q lacks", list)
	}
}

func (l *lane) checkUsers(page pageName, users *roaring.Bitmap) {
	if users.IsEmpty() {
		return
	}
	if users.Maximum() >= pageBits {
		l.fail(SoundValues, page.whole, "has the bit %d, which is past the page", users.Maximum())
	}
	if !l.holdsNames() {
		if want := fmt.Sprint("i", page.number%16); l.tag != want {
			l.fail(KnownKeys, page.whole, "belongs in lane %s", want)
		}
		return
	}
	nameless := roaring.AndNot(roaring.AddOffset(users, uint32(page.number*pageBits)), l.named)
	if !nameless.IsEmpty() {
		l.fail(NamedUsers, page.whole, "has the ordinal %d, which has no name", nameless.Minimum())
	}
}

// checkRegistered checks that an event is listed, and that its entry in a field of the registry covers the page's day.
func (l *lane) checkRegistered(page pageName, event, field string) {
	if event != "active" && !l.meta.has("events", event) {
		l.fail(Registered, page.whole, "has the event %q, which is not in the list of events", event)
	}
	entry := l.meta.keys["pages:"+event].Hash[field]
	first, last, _ := strings.Cut(entry, " ")
	if date := l.meta.dateOf(page.bucket); date < first || date > last {
		l.fail(Registered, page.whole, "is of %s, but the entry %s of %q is %q", date, field, event, entry)
	}
}

// dateOf returns a bucket's day in the zone that the meta lane records, as 20260102.
func (l *lane) dateOf(bucket string) string {
	start, err := time.Parse("20060102T1504", bucket[1:])
	if err != nil {
		return bucket[1:] // a day
	}
	if l.zone == nil {
		recorded, _ := time.LoadLocation(l.keys["state"].Hash["zone"])
		l.zone = cmp.Or(recorded, time.UTC)
	}
	return start.In(l.zone).Format("20060102")
}

func (l *lane) checkDictionary() {
	const namesPerBlock, nameLanes = 32, 8
	l.named = roaring.New()
	ordinals, size := l.keys["ordinals"].Hash, l.number("ordinals")
	for field, lines := range l.keys["names"].Hash {
		block, _ := strconv.Atoi(field)
		for i, line := range strings.Split(lines, "\n") {
			name, _, _ := strings.Cut(line, "\t")
			if name == "" {
				continue
			}
			ordinal := block*namesPerBlock + i
			l.named.AddInt(ordinal)
			switch {
			case l.has("erasing", strconv.Itoa(ordinal)):
				// An erase takes the name out of ordinals as it begins, and out of names as it ends.
			case ordinals[name] != strconv.Itoa(ordinal):
				l.fail(WholeDictionary, "names", "has %q at %d, but ordinals has it at %q", name, ordinal, ordinals[name])
			case ordinal >= size:
				l.fail(WholeDictionary, "names", "has %q at %d, but only %d ordinals were handed out", name, ordinal, size)
			case "n"+strconv.FormatUint(xxhash.Sum64String(name)%nameLanes, 10) != l.tag:
				l.fail(WholeDictionary, "names", "has %q, which belongs in another lane", name)
			}
		}
	}
	if names := int(l.named.GetCardinality()); len(ordinals) > names {
		l.fail(WholeDictionary, "ordinals", "has %d names, but names has %d", len(ordinals), names)
	}
}

func (l *lane) checkJournal() {
	head, folded, lastTag := l.number("head"), l.number("folded"), l.keys["state"].Hash["last"]
	if folded > head {
		l.fail(WholeJournal, "state", "has the fold mark %d past the head %d", folded, head)
	}
	end, tag := folded, lastTag
	for i, stored := range l.keys["journal"].Sorted {
		r, err := decodeRecord(stored.Member)
		switch {
		case err != nil:
			l.fail(WholeJournal, "journal", "at %.0f: %v", stored.Score, err)
			return
		case r.end != int(stored.Score):
			l.fail(WholeJournal, "journal", "has a record that ends at %d with the score %.0f", r.end, stored.Score)
		case i == 0 && r.start > folded:
			l.fail(WholeJournal, "journal", "starts at %d, past the fold mark %d", r.start, folded)
		case i > 0 && (r.start != end || r.before != tag):
			l.fail(WholeJournal, "journal", "has a record from %d %s after one to %d %s", r.start, r.before, end, tag)
		}
		end, tag = r.end, r.tag
	}
	if end != head || tag != lastTag {
		l.fail(WholeJournal, "journal", "ends at %d %s, but the head is %d %s", end, tag, head, lastTag)
	}
}
