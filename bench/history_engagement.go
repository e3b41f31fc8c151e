package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"
)

const (
	rollingDays = 28
	yearDays    = 365
	habitDays   = 5 // the segment's min_days

	engagementLead                       = 3
	mostActivityTrips, mostActivityBytes = 3, 1e6
)

// engagementRun races the engagement queries over an archive's last days.
type engagementRun struct {
	*historySuite
	*archive
	results *report
	track   *raceTrack
	traffic *table
	asker   *redis.Client // carries every question to Redis, and nobody's marks
	meter   meter         // of asker

	bitmaps      dayBitmaps
	newOperators bool
	clickHouse   *clickHouse // nil without --chdb
	arriving     *arrivals
}

func (s *historySuite) compareEngagement(ctx context.Context, a *archive, results *report) error {
	asker, err := newClient(a.rig.redisURL)
	if err != nil {
		return err
	}
	defer func() { _ = asker.Close() }()
	e := &engagementRun{historySuite: s, archive: a, results: results, asker: asker, bitmaps: dayBitmaps{asker, a.rig.namespace("days")}}
	asker.AddHook(&e.meter)
	if s.ChDB == "" {
		results.note("ClickHouse is left out: --chdb adds it.")
	} else {
		if e.clickHouse, err = startClickHouse(ctx, s.ChDB, a.rig.tempDir); err != nil {
			return fmt.Errorf("--chdb needs Node.js: %w", err)
		}
		defer e.clickHouse.kill()
	}
	if err := e.fillPeers(ctx); err != nil {
		return err
	}
	if e.arriving, err = newArrivals(ctx, a.timeline, s.Spread, e.mirror); err != nil {
		return err
	}
	e.track = newRaceTrack(a.rig, results, fmt.Sprintf("Engagement in the last %d of %d days of %s users over %s IDs, the last day open",
		monthDays, s.Days, withCommas(s.PerDay), withCommas(s.Spread)), s.Duration)
	e.traffic = results.table("What one of rollcall's answers takes from Redis", column{"round trips", inNumber}, column{"read", inBytes})
	results.note("A flush before an engagement query adds %s marks to today, through other aggregators. The peers get them too.", withCommas(s.Arrivals))
	if err := e.compareMonth(ctx); err != nil {
		return err
	}
	return cmp.Or(e.compareActivity(ctx), a.rig.removeKeys(ctx, e.bitmaps.key("*")))
}

func (e *engagementRun) fillPeers(ctx context.Context) error {
	e.rig.progress("history: filling the peers")
	first := e.Days - monthDays
	recent := map[string]*exactSet{seenBefore: {}}
	for day := range e.days {
		users := &e.days[day]
		if err := e.bitmaps.store(ctx, dayName(day), users); err != nil {
			return err
		}
		if day < first {
			recent[seenBefore].addBitmap(users.bitmap)
		}
		if day > first-rollingDays {
			recent[dayName(day)] = users
		}
	}
	if e.newOperators = e.bitmaps.hasNewOperators(ctx); !e.newOperators {
		e.results.note("BITOP's shorter adder is left out: it needs Redis 8.2.")
	}
	if err := e.bitmaps.store(ctx, seenBefore, recent[seenBefore]); err != nil || e.clickHouse == nil {
		return err
	}
	version, err := e.clickHouse.ask("SELECT version()")
	if err != nil {
		return err
	}
	e.results.note("ClickHouse is version %s.", version)
	return e.clickHouse.load(recent)
}

// mirror gives the peers and the truth the users who have just arrived.
func (e *engagementRun) mirror(ctx context.Context, users []uint32) error {
	today := e.Days - 1
	e.days[today].addNumbers(users)
	if err := setBits(ctx, e.rig.rdb, e.bitmaps.key(dayName(today)), users...); err != nil || e.clickHouse == nil {
		return err
	}
	return e.clickHouse.add(dayName(today), users)
}

// peer is another way to the same answer.
type peer struct {
	title    string
	tabulate tabulator
}

func (e *engagementRun) following(r *recipe) []peer {
	peers := []peer{{"BITOP", e.bitmaps.follow(r)}}
	if e.clickHouse != nil {
		peers = append(peers, peer{"ClickHouse", e.clickHouse.follow(r)})
	}
	return peers
}

func (e *engagementRun) adding(with func(adder) *recipe) []peer {
	peers := e.following(with(plainAdder))
	if e.newOperators {
		peers = append(peers, peer{"BITOP with ONE and DIFF1", e.bitmaps.follow(with(shortAdder))})
	}
	return peers
}

func (e *engagementRun) compareMonth(ctx context.Context) error {
	first, end := e.Days-monthDays, e.Days
	month := dayNames(first, end)
	for _, c := range []struct {
		engagementQuestion
		peers []peer
	}{
		{e.frequency(first, end), e.adding(func(add adder) *recipe { return frequencyRecipe(month, add) })},
		{e.atLeast(first, end, habitDays), e.adding(func(add adder) *recipe { return atLeastRecipe(month, habitDays, add) })},
		{e.lifecycle(first, end), e.following(lifecycleRecipe(dayNames(first-1, end)))},
		{e.rolling(first, end, rollingDays), e.following(rollingRecipe(dayNames(first+1-rollingDays, end), rollingDays))},
		{e.onOrAfter(first, end), e.following(onOrAfterRecipe(month))},
	} {
		o, err := e.compare(ctx, c.engagementQuestion, c.peers...)
		if err != nil {
			return err
		}
		e.results.atLeast(c.title+", quiet: faster than the best peer", o.quietLead, engagementLead)
		e.results.atLeast(c.title+afterFlush+": faster than the best peer", o.flushedLead, engagementLead)
	}
	return nil
}

func (e *engagementRun) compareActivity(ctx context.Context) error {
	id := e.dormant() + 1 // no visitor, and as active as anyone
	var o standing        // after the loop, the year's
	for _, days := range []int{monthDays, min(yearDays, e.Days)} {
		first := e.Days - days
		q := e.activity(first, id)
		var err error
		if o, err = e.compare(ctx, q, peer{"GETBIT", e.bitmaps.activity(dayNames(first, e.Days), id)}); err != nil {
			return err
		}
		e.results.note("%s: rollcall has %s the speed of GETBIT when quiet, and %s after a flush.",
			q.title, inTimes.format(figure(o.quietLead)), inTimes.format(figure(o.flushedLead)))
	}
	for i, used := range []usage{o.cold, o.warm} {
		title := "a year's activity, " + [...]string{"cold", "warm"}[i]
		e.results.atMostIn(inNumber, title+": round trips", used.trips, mostActivityTrips)
		e.results.atMostIn(inBytes, title+": bytes read", used.bytes, mostActivityBytes)
	}
	return nil
}

// standing is rollcall's lead over the fastest peer, and what one of its answers takes.
type standing struct {
	quietLead, flushedLead float64
	cold, warm             usage
}

// compare has a flush before each answer, and not marks that arrive meanwhile:
// so no answer can be the last one again, and every cell has one right value.
func (e *engagementRun) compare(ctx context.Context, q engagementQuestion, peers ...peer) (o standing, err error) {
	reader, err := openAggregator(ctx, e.asker, e.options()...)
	if err != nil {
		return o, err
	}
	defer func() { err = cmp.Or(err, reader.Close(ctx)) }()
	want := q.exact()
	entrants := []entrant{{"rollcall", q.checked(reader, want)}}
	for _, p := range peers {
		entrants = append(entrants, entrant{p.title, wrongCells(want, p.tabulate)})
	}
	if err := once(ctx, exactly(0), entrants...); err != nil { // which warms the reader
		return o, fmt.Errorf("%s: %w", q.title, err)
	}
	quiet, err := e.track.race(ctx, q.title+", quiet", 1, exactly(0), entrants...)
	if err != nil {
		return o, err
	}
	flushed, used, err := e.track.raceAfterEach(ctx, q.title+afterFlush, e.Flushes, &e.meter, entrants, func() (judge, error) {
		err := cmp.Or(e.arriving.send(ctx, e.Arrivals), e.arriving.flush(ctx))
		copy(want, q.exact())
		return exactly(0), err
	})
	if err != nil {
		return o, err
	}
	cold, coldUsed, err := e.coldAnswers(ctx, coldProcesses, q, want)
	if err != nil {
		return o, err
	}
	e.track.record(q.title+": rollcall, cold", cold)
	e.traffic.add(q.title+afterFlush, used[0].trips, used[0].bytes)
	e.traffic.add(q.title+", cold", coldUsed.trips, coldUsed.bytes)
	return standing{lead(quiet), lead(flushed), coldUsed, used[0]}, nil
}
