package aggregator_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

type questionKind string

const (
	countQuestion     questionKind = "count"
	eachQuestion      questionKind = "counts"
	listQuestion      questionKind = "list"
	checkQuestion     questionKind = "check"
	lastSeenQuestion  questionKind = "last seen"
	seriesQuestion    questionKind = "series"
	retentionQuestion questionKind = "retention"
	segmentQuestion   questionKind = "segment"
	oftenQuestion     questionKind = "users of several steps"
	frequencyQuestion questionKind = "frequency"
	rollingQuestion   questionKind = "rolling series"
	lifecycleQuestion questionKind = "lifecycle"
	activityQuestion  questionKind = "activity"
	exportQuestion    questionKind = "export"

	seriesByEventQuestion   questionKind = "series by event"
	lastSeenByEventQuestion questionKind = "last seen by event"
)

var questionKinds = []questionKind{
	countQuestion, eachQuestion, listQuestion, checkQuestion, lastSeenQuestion, seriesQuestion, retentionQuestion, segmentQuestion,
	oftenQuestion, frequencyQuestion, rollingQuestion, lifecycleQuestion, activityQuestion, exportQuestion,
	seriesByEventQuestion, lastSeenByEventQuestion,
}

// question is a query that any process can be asked, any number of times.
type question struct {
	kind questionKind
	term
	filter
	ids                []string        // for a check or last seen
	events             []string        // for counts, in place of the term's event
	step               aggregator.Step // for all that count by step
	steps              int             // for a rolling series, or the users of several steps
	onlyNew, onOrAfter bool
	returnEvent        string
	all, any, none     []term // for a segment, in place of term
}

// term is an event or a pattern, and a window that slides if last is set and is fixed otherwise.
type term struct {
	event    string
	last     time.Duration
	from, to time.Time
	widen    bool
	// isAll makes it all that is kept. Its last is then the retention of days.
	isAll bool
}

// endOf returns up to when an answer about the term must have the marks, whatever it says that it covers.
func (t term) endOf(coverage aggregator.Coverage) time.Time {
	if t.isAll {
		return testkit.Forever
	}
	return coverage.To
}

func (t term) window() aggregator.Window {
	if t.isAll {
		return aggregator.Period("all")
	}
	if t.last > 0 {
		return aggregator.Last(t.last)
	}
	if t.widen {
		return aggregator.Between(t.from, t.to).Widen()
	}
	return aggregator.Between(t.from, t.to)
}

func (t term) String() string {
	if t.isAll {
		return t.event + " in all that is kept"
	}
	if t.last > 0 {
		return fmt.Sprintf("%s in the last %v", t.event, t.last)
	}
	return fmt.Sprintf("%s from %v to %v (widen: %t)", t.event, t.from, t.to, t.widen)
}

// reach is how far back a window may start.
func (q question) reach() time.Duration {
	switch q.step {
	case aggregator.Minute:
		return modelKeep.Minutes
	case aggregator.Hour:
		return modelKeep.Hours
	}
	return modelKeep.Days
}

func (w *world) isKept(q question) bool {
	return !slices.ContainsFunc(slices.Concat([]term{q.term}, q.all, q.any, q.none), func(t term) bool {
		return t.last == 0 && w.ns.Clock.Now().Sub(t.from) > q.reach()
	})
}

func (w *world) term(reach time.Duration) term {
	if reach == modelKeep.Days && w.random.IntN(5) == 0 {
		return term{event: w.selector(), last: reach, isAll: true}
	}
	back := min(w.duration(10*time.Minute, 3*time.Hour, 2*day, reach, reach), reach)
	if w.random.IntN(3) > 0 {
		return term{event: w.selector(), last: back}
	}
	from := w.ns.Clock.Now().Add(-back) // and the end may be yet to come
	return term{event: w.selector(), from: from, to: from.Add(w.duration(back, back+time.Hour)), widen: oneOf(w, false, true)}
}

func (w *world) question(kind questionKind) question {
	q := question{kind: kind}
	terms := func(count int) (terms []term) {
		for range count {
			terms = append(terms, w.term(q.reach()))
		}
		return terms
	}
	switch kind {
	case eachQuestion:
		for range 1 + w.random.IntN(3) {
			q.events = append(q.events, w.selector())
		}
		for i := range oneOf(w, 0, 0, 30) { // too many to be read one by one
			q.events = append(q.events, smallEvent(3*i))
		}
	case checkQuestion, lastSeenQuestion, lastSeenByEventQuestion:
		for range oneOf(w, 1, 5, 40) {
			q.ids = append(q.ids, w.id())
		}
		q.ids = slices.Concat(q.ids, testkit.Spaced(0, 8, oneOf(w, 0, 0, 300)))
	case seriesQuestion, seriesByEventQuestion:
		q.step = oneOf(w, aggregator.Minute, aggregator.Hour, aggregator.Day, aggregator.Week, aggregator.Month)
	case retentionQuestion:
		q.step = oneOf(w, aggregator.Day, aggregator.Day, aggregator.Week)
		q.onlyNew, q.returnEvent = oneOf(w, false, true), oneOf(w, "", w.selector())
		q.onOrAfter = oneOf(w, false, true)
	case oftenQuestion, frequencyQuestion, rollingQuestion, lifecycleQuestion:
		q.step, q.steps = oneOf(w, aggregator.Day, aggregator.Day, aggregator.Week, aggregator.Month), oneOf(w, 1, 2, 2, 3)
	case activityQuestion:
		q.step, q.ids = oneOf(w, aggregator.Hour, aggregator.Day, aggregator.Week), []string{w.id()}
	case exportQuestion:
		q.step = aggregator.Day
	case segmentQuestion:
		required := w.random.IntN(3)
		q.all, q.any, q.none = terms(required), terms(oneOf(w, 2-required, 2)), terms(w.random.IntN(2))
	}
	q.term = w.term(q.reach())
	if kind == seriesByEventQuestion || kind == lastSeenByEventQuestion { // which matter most for many events
		q.event = oneOf(w, q.event, "*", "course:*")
	}
	q.filter = oneOf(w, filter{}, w.filter())
	return q
}

// asking is one question put to one process.
type asking struct {
	*world
	q      question
	asker  *member
	handle *aggregator.Event
	// members has those of each of the filter's groups, once they have been needed.
	members map[string]expected
}

func (w *world) ask(p *member, q question) {
	a := asking{w, q, p, q.on(w.t, p.Process, q.event), map[string]expected{}}
	if a.growsTooMuch() {
		a.wantRefusal()
		a.q = q.widened()
	}
	switch q.kind {
	case countQuestion:
		a.count()
	case eachQuestion:
		a.countEach()
	case listQuestion:
		a.list()
	case checkQuestion:
		a.check()
	case lastSeenQuestion:
		a.lastSeen()
	case seriesQuestion:
		a.series()
	case retentionQuestion:
		a.retention()
	case segmentQuestion:
		a.segment()
	case oftenQuestion:
		a.often()
	case frequencyQuestion:
		a.frequency()
	case rollingQuestion:
		a.rolling()
	case lifecycleQuestion:
		a.lifecycle()
	case activityQuestion:
		a.activity()
	case exportQuestion:
		a.export()
	case seriesByEventQuestion:
		a.seriesByEvent()
	case lastSeenByEventQuestion:
		a.lastSeenByEvent()
	}
}

// rounded returns the edges that a term is answered for, if it is.
func (a asking) rounded(t term) (from, to time.Time) {
	window := calendar.Between(t.from, t.to).Widen()
	if t.isAll {
		window = calendar.Period("all")
	} else if t.last > 0 {
		window = calendar.Last(t.last)
	}
	cover := testkit.Get(a.calendar.Resolve(window, a.ns.Clock.Now()))(a.t)
	return time.Unix(cover.Start, 0), time.Unix(cover.End, 0)
}

// growsTooMuch reports whether the question must be refused. Last seen and the questions by step never are.
func (a asking) growsTooMuch() bool {
	var terms []term
	switch a.q.kind {
	case countQuestion, eachQuestion, listQuestion, checkQuestion, oftenQuestion:
		terms = []term{a.q.term}
	case segmentQuestion:
		terms = slices.Concat(a.q.all, a.q.any, a.q.none)
	default:
	}
	return slices.ContainsFunc(terms, func(t term) bool {
		from, to := a.rounded(t)
		asked, covered := t.to.Sub(t.from), to.Sub(from)
		return t.last == 0 && !t.widen && 4*covered > 5*asked && covered > asked+2*time.Minute
	})
}

func (a asking) wantRefusal() {
	var err error
	switch window := a.q.window(); a.q.kind {
	case eachQuestion:
		_, err = a.handle.CountEach(ctx, window, a.q.events...)
	case listQuestion:
		_, err = a.handle.Active(ctx, window)
	case checkQuestion:
		_, err = a.handle.Check(ctx, window, a.q.ids)
	case oftenQuestion:
		_, err = a.handle.List(ctx, window.AtLeast(a.q.steps, a.q.step), aggregator.Paging{})
	case segmentQuestion:
		_, err = a.asker.Segment(ctx, a.q.segment(), aggregator.Paging{})
	default:
		_, err = a.handle.Count(ctx, window)
	}
	if !errors.Is(err, aggregator.ErrBadWindow) {
		a.fail("the error is %v, though a window grows too much", err)
	}
}

func (q question) widened() question {
	widen := func(terms []term) []term {
		terms = slices.Clone(terms)
		for i := range terms {
			terms[i].widen = true
		}
		return terms
	}
	q.widen, q.all, q.any, q.none = true, widen(q.all), widen(q.any), widen(q.none)
	return q
}

func (q question) segment() aggregator.Segment {
	convert := func(terms []term) (asked []aggregator.Term) {
		for _, t := range terms {
			asked = append(asked, aggregator.Term{Event: t.event, Window: t.window()})
		}
		return asked
	}
	return aggregator.Segment{All: convert(q.all), Any: convert(q.any), None: convert(q.none), Only: q.only, Except: q.except}
}

func (a asking) count() {
	count := testkit.Get(a.handle.Count(ctx, a.q.window()))(a.t)
	a.wantSize("the count", count.Users, a.covered(count.Coverage))
}

func (a asking) countEach() {
	counts := testkit.Get(a.handle.CountEach(ctx, a.q.window(), a.q.events...))(a.t)
	a.wantCoverage(counts.Coverage)
	for _, event := range slices.Concat(a.events(), a.q.events, keysOf(counts.Users)) {
		isNamed := slices.Contains(a.q.events, event) && !strings.HasSuffix(event, "*")
		size, isListed := counts.Users[event]
		if isListed != (isNamed || size > 0) {
			a.fail("%s is listed: %t, with %d users", event, isListed, size)
		}
		var want expected
		if !strings.HasSuffix(event, "*") && slices.ContainsFunc(a.q.events, func(selector string) bool { return testkit.Selects(selector, event) }) {
			want = a.users(event, counts.From, a.q.endOf(counts.Coverage))
		}
		a.wantSize("the count of "+event, size, want)
	}
}

func (a asking) list() {
	set := testkit.Get(a.handle.Active(ctx, a.q.window()))(a.t)
	want, ids := a.covered(set.Coverage()), testkit.Get(rig.IDs(set))(a.t)
	a.wantIDs(ids, want)
	if set.Count() != len(ids) {
		a.fail("the set counts %d and lists %d", set.Count(), len(ids))
	}
	a.wantPages(want, func(p *member, paging aggregator.Paging) (aggregator.Listing, error) {
		return a.q.on(a.t, p.Process, a.q.event).List(ctx, a.q.window(), paging)
	})
}

func (a asking) check() {
	presence := testkit.Get(a.handle.Check(ctx, a.q.window(), a.q.ids))(a.t)
	asked := expected{}
	for _, id := range a.q.ids {
		asked[id] = true
	}
	active := slices.DeleteFunc(keysOf(presence.Active), func(id string) bool { return !presence.Active[id] })
	a.wantIDs(active, a.covered(presence.Coverage).and(asked))
}

func (a asking) lastSeen() {
	sightings := testkit.Get(a.handle.LastSeen(ctx, a.q.window(), a.q.ids))(a.t)
	a.wantSightings(a.q.event, sightings.Seen, sightings.Coverage)
}

func (a asking) wantSightings(event string, sightings map[string]aggregator.Sighting, coverage aggregator.Coverage) {
	a.wantCoverage(coverage)
	minutesOf := map[string]map[markedTime]bool{} // with true for those that the process is sure to know
	for _, id := range a.q.ids {
		minutesOf[id] = map[markedTime]bool{}
	}
	passing := a.users(event, coverage.From, a.q.endOf(coverage))
	a.eachMark(a.asker, event, coverage.From, a.q.endOf(coverage), func(mark testkit.Mark, sure bool) {
		surelyPasses, mayPass := passing[mark.ID]
		if minutes := minutesOf[mark.ID]; minutes != nil && mayPass {
			when := markedTime{mark.Minute.Unix(), calendar.Minute}
			if !mark.DayEnd.IsZero() {
				when.finest = calendar.Day
			}
			minutes[when] = minutes[when] || (sure && surelyPasses)
		}
	})
	for _, id := range a.q.ids {
		minutes := minutesOf[id]
		if seen := sightings[id]; !slices.ContainsFunc(a.sightingsOf(minutes), func(want aggregator.Sighting) bool {
			return seen.At.Equal(want.At) && seen.Precision == want.Precision
		}) {
			a.fail("%q was seen in %s at %v, want one of %v", id, event, seen, a.sightingsOf(minutes))
		}
	}
}

// markedTime is a mark's minute, or the first of its day, and the finest tier that the mark goes into.
type markedTime struct {
	minute int64
	finest calendar.Tier
}

// sightingsOf returns the right answers for a user who was active in the given minutes.
func (a asking) sightingsOf(minutes map[markedTime]bool) []aggregator.Sighting {
	var sightings []aggregator.Sighting
	newestFirst := func(a, b markedTime) int {
		return cmp.Or(cmp.Compare(b.minute, a.minute), cmp.Compare(a.finest, b.finest))
	}
	for _, when := range slices.SortedFunc(maps.Keys(minutes), newestFirst) {
		for _, bucket := range a.calendar.Buckets(when.minute) { // the finest first
			if bucket.Tier < when.finest || !a.calendar.Kept(bucket, a.ns.Clock.Now()) {
				continue
			}
			sightings = append(sightings, aggregator.Sighting{At: time.Unix(bucket.Start, 0), Precision: aggregator.Step(bucket.Tier.String())})
			// A mark that is not sure may have reached only some of its buckets.
			if minutes[when] {
				return sightings
			}
		}
	}
	return append(sightings, aggregator.Sighting{})
}

func (a asking) series() {
	a.wantSeries(testkit.Get(a.handle.Series(ctx, a.q.window(), a.q.step))(a.t))
}

func (a asking) wantSeries(series aggregator.Series) {
	a.wantCoverage(series.Coverage)
	next := series.From
	for _, point := range series.Points {
		if !point.From.Equal(next) {
			a.fail("a point starts at %v, want %v", point.From, next)
		}
		a.wantSize(fmt.Sprint("the point at ", point.From), point.Users, a.users(a.q.event, point.From, point.To))
		next = point.To
	}
	if !next.Equal(series.To) {
		a.fail("the points end at %v, want %v", next, series.To)
	}
}

func (a asking) retention() {
	options := aggregator.RetentionOptions{Step: a.q.step, OnlyNew: a.q.onlyNew, ReturnEvent: a.q.returnEvent}
	tabulate := a.handle.Retention
	if a.q.onOrAfter {
		tabulate = a.handle.RetentionOnOrAfter
	}
	table := testkit.Get(tabulate(ctx, a.q.window(), options))(a.t)
	a.wantCoverage(table.Coverage)
	if len(table.Cohorts) == 0 {
		a.fail("there are no cohorts")
	}
	for i, cohort := range table.Cohorts {
		members := a.users(a.q.event, cohort.From, cohort.To)
		if a.q.onlyNew {
			members = members.andNot(a.users(a.q.event, time.Time{}, cohort.From))
		}
		a.wantSize(fmt.Sprint("the cohort of ", cohort.From), cohort.Size, members)
		for k, later := range table.Cohorts[i:] {
			if a.q.onOrAfter {
				later.To = table.To
			}
			returned := members.and(a.users(cmp.Or(a.q.returnEvent, a.q.event), later.From, later.To))
			a.wantSize(fmt.Sprintf("return %d of the cohort of %v", k, cohort.From), cohort.Returned[k], returned)
		}
	}
}

func (a asking) segment() {
	// A segment's coverage does not tell each term's edges, so the calendar must.
	usersOf := func(terms []term) (users []expected) {
		for _, t := range terms {
			from, to := a.rounded(t)
			users = append(users, a.users(t.event, from, to))
		}
		return users
	}
	required, alternatives, excluded := usersOf(a.q.all), usersOf(a.q.any), usersOf(a.q.none)
	var want expected
	for _, users := range alternatives {
		want = want.or(users)
	}
	if len(alternatives) == 0 {
		want = required[0]
	}
	for _, users := range required {
		want = want.and(users)
	}
	for _, users := range excluded {
		want = want.andNot(users)
	}
	a.wantPages(want, func(p *member, paging aggregator.Paging) (aggregator.Listing, error) {
		return p.Segment(ctx, a.q.segment(), paging)
	})
}

func (a asking) export() {
	type row struct {
		day   int64
		event string
	}
	exported := map[row][]string{}
	var coverage aggregator.Coverage
	for part, err := range a.handle.Export(ctx, a.q.window(), a.q.step) {
		testkit.Must(a.t, err)
		coverage = part.Coverage
		for _, group := range part.Groups {
			key := row{group.At.Unix(), group.Event}
			exported[key] = append(exported[key], group.IDs...)
		}
	}
	a.wantCoverage(coverage)
	for _, event := range a.events() {
		for from := coverage.From; from.Before(coverage.To) && testkit.Selects(a.q.event, event); from = from.AddDate(0, 0, 1) {
			a.wantIDs(exported[row{from.Unix(), event}], a.users(event, from, from.AddDate(0, 0, 1)))
			delete(exported, row{from.Unix(), event})
		}
	}
	a.wantIDs(nil, a.users(a.q.event, coverage.To, a.q.endOf(coverage)))
	if len(exported) > 0 {
		a.fail("the export also has %v", exported)
	}
}

// users returns those who pass the question's filter.
func (a asking) users(event string, from, to time.Time) expected {
	return a.passing(a.unfiltered(event, from, to))
}

// unfiltered leaves out the days that have expired.
func (a asking) unfiltered(event string, from, to time.Time) expected {
	oldest := a.calendar.Oldest(calendar.Day, a.ns.Clock.Now()).Start
	users := expected{}
	a.eachMark(a.asker, event, time.Unix(max(from.Unix(), oldest), 0), to, func(mark testkit.Mark, sure bool) {
		users[mark.ID] = users[mark.ID] || sure
	})
	return users
}

func (a asking) covered(coverage aggregator.Coverage) expected {
	a.wantCoverage(coverage)
	return a.users(a.q.event, coverage.From, a.q.endOf(coverage))
}

// wantCoverage wants all of the window that has passed.
func (a asking) wantCoverage(coverage aggregator.Coverage) {
	t, now := a.q.term, a.ns.Clock.Now()
	if t.last > 0 {
		t.from, t.to = now.Add(-t.last), now
	}
	if coverage.From.After(t.from) || (coverage.To.Before(t.to) && !coverage.To.After(now)) {
		a.fail("the answer covers %+v", coverage)
	}
}

func (a asking) wantSize(what string, size int, want expected) {
	if least, most := want.size(); size < least || size > most {
		a.fail("%s is %d, want %d to %d", what, size, least, most)
	}
}

func (a asking) wantIDs(ids []string, want expected) {
	listed := map[string]bool{}
	for _, id := range ids {
		if _, allowed := want[id]; !allowed || listed[id] {
			a.fail("the answer has %q, wrongly or twice", id)
		}
		listed[id] = true
	}
	for id, sure := range want {
		if sure && !listed[id] {
			a.fail("the answer lacks %q", id)
		}
	}
}

// wantPages lists in about three pages. Readers see the same, so they take turns with one cursor.
func (a asking) wantPages(want expected, list func(*member, aggregator.Paging) (aggregator.Listing, error)) {
	p, turn := a.asker, 0
	a.wantIDs(followCursors(a.t, 1+len(want)/3, func(paging aggregator.Paging) aggregator.Listing {
		page := testkit.Get(list(p, paging))(a.t)
		a.wantSize("the list's count", page.Count, want)
		turn++
		if !slices.Contains(a.writers, p) {
			p = a.readers[turn%len(a.readers)]
		}
		return page
	}), want)
}

func (a asking) fail(format string, args ...any) {
	q := a.q
	a.t.Fatalf("%s, asked for the %s of %v (events %q, step %q, steps %d, only new %t, on or after %t, return event %q, all %v, any %v, none %v, filter %+v): %s",
		a.asker.name, q.kind, q.term, q.events, q.step, q.steps, q.onlyNew, q.onOrAfter, q.returnEvent, q.all, q.any, q.none, q.filter, fmt.Sprintf(format, args...))
}

// listAll follows the cursors, calling between after each page but the last.
func listAll(t testing.TB, event *aggregator.Event, window aggregator.Window, limit int, between func()) []string {
	t.Helper()
	return followCursors(t, limit, func(paging aggregator.Paging) aggregator.Listing {
		if paging.Cursor != "" {
			between()
		}
		return testkit.Get(event.List(ctx, window, paging))(t)
	})
}

func followCursors(t testing.TB, limit int, list func(aggregator.Paging) aggregator.Listing) []string {
	t.Helper()
	var ids []string
	for paging := (aggregator.Paging{Limit: limit}); ; {
		page := list(paging)
		if len(page.IDs) > limit || (page.NextCursor != "" && len(page.IDs) < limit) || (paging.Cursor != "" && len(page.IDs) == 0) {
			t.Fatalf("a page of %d IDs with cursor %q, at a limit of %d", len(page.IDs), page.NextCursor, limit)
		}
		ids, paging.Cursor = append(ids, page.IDs...), page.NextCursor
		if paging.Cursor == "" {
			return ids
		}
	}
}
