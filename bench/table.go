package main

import (
	"slices"
	"time"
)

// comparisons is the table of docs/performance.md: each row is a workload and a
// question, and says how rollcall and each peer answer it. The rows of a workload stand together.
//
// To ask a new question of a history, write it in online.go or engagement.go, and add a row here.
// To ask the same questions of other data, add a historyPlan.
func comparisons(bed *testbed, s scale) []comparison {
	gin := newWebLoad(bed, webLoadPlan{
		name: "Gin", users: s.of(100_000), spread: s.of(10_000_000), duration: s.ofTime(1500 * time.Millisecond),
	})
	sidecar := newWebLoad(bed, webLoadPlan{
		name: "Sidecar", users: s.of(1_000_000), spread: s.of(10_000_000), duration: s.ofTime(1200 * time.Millisecond),
	})

	cpu := newCPULoad(bed, s.ofTime(2*time.Second))
	distinct := load{
		traffic: TrafficPlan{Users: s.of(2_000_000), Spread: s.of(10_000_000), NoRepeats: true},
		rate:    50_000, duration: s.ofTime(4 * time.Second),
	}
	skewed := load{traffic: TrafficPlan{Users: s.of(1_000_000), Spread: s.of(10_000_000), Skew: 1}}
	smallEvents := load{
		traffic: TrafficPlan{Users: s.of(1_000_000), Spread: s.of(10_000_000)},
		events:  s.of(5000), rate: 5000, duration: s.ofTime(12 * time.Second), // long enough to include folding
	}

	marking := []comparison{
		gin.appWithTrack(),
		sidecar.oneMarkARequest(),
		sidecar.batchesOverHTTP(),
		sidecar.statsD(),

		cpu.perMark("no ID repeats", distinct, viaSetbitCalls, viaSetbitPipeline, viaSetbitBatches),
		cpu.perMark("Zipf-skewed", skewed, viaSetbitPipeline, viaSetbitBatches),
		cpu.perMark("new events", smallEvents, viaZadd),
	}

	return slices.Concat(
		marking,
		serviceRows(bed, s, "Service, integer IDs", false),
		serviceRows(bed, s, "Service, UUIDs", true),
		sparseRows(bed, s),
		longHistoryRows(bed, s, "Long history, integer IDs", false),
		longHistoryRows(bed, s, "Long history, UUIDs", true),
		wideRangeRows(bed, s),
		groupRows(bed, s, "integer IDs", false),
		groupRows(bed, s, "UUIDs", true),
		writingRows(bed, s),
		presenceRows(bed, s),
	)
}

// serviceRows is what the pages of a service with tenants ask.
func serviceRows(bed *testbed, s scale, name string, uuids bool) []comparison {
	h := newHistory(bed, historyPlan{
		name: name, uuids: uuids, days: 90, minutes: 121, tenants: s.of(3000), peers: []peerData{sortedSets}, rounds: 15,
		copies: 1, profiles: s.of(300_000), perDay: s.of(30_000), perMinute: s.of(3000), perFlush: s.of(5), flushRate: 10,
	})
	online, month := lastMinutes(5), lastDays(30)
	return []comparison{
		h.memory(),
		h.ask(countEach(0, online), cold),
		h.ask(ofTenant(count(online)), firstTime),
		h.ask(ofTenant(list(online)), firstTime),
		h.ask(ofTenant(count(month)), firstTime),

		h.ask(count(online), exact),
		h.ask(check(1, online), exact),
		h.ask(check(200, online), exact),
		h.ask(firstPage(100, online), exact),
		h.ask(listEverybody(online), exact),
		h.ask(listEverybody(lastMinutes(120)), exact),
		h.ask(lastSeen(1), exact),
		h.ask(lastSeen(20), exact),
		h.ask(lastSeen(200), exact),
		h.ask(ofTenant(count(online)), exact),
		h.ask(ofTenant(list(online)), exact),
		h.ask(ofTenant(count(month)), exact),
		h.ask(countEach(0, online), exact),
		h.ask(countEach(17, online), exact),
		h.ask(count(online), afterFlush),
		h.ask(lastSeen(200), afterFlush),

		h.ask(count(online), aged),
		h.ask(check(1, online), aged),
		h.ask(check(200, online), aged),
		h.ask(lastSeen(200), aged),
		h.ask(ofTenant(count(online)), aged),
		h.ask(ofTenant(list(online)), aged),

		h.ask(count(online), exactMarking),
		h.ask(count(online), agedMarking),
		h.ask(lastSeenInAnyTenant(200), exact),
		h.ask(inLiveView(online), aged),
	}
}

// sparseRows is about who is online, where the IDs lie far apart.
func sparseRows(bed *testbed, s scale) []comparison {
	h := newHistory(bed, historyPlan{
		name: "Sparse integer IDs", minutes: 121, peers: []peerData{sortedSets, bitmaps}, rounds: 11,
		copies: 20, profiles: s.of(500_000), perDay: s.of(50_000), perMinute: s.of(500), perFlush: 1, flushRate: 10,
	})
	online := lastMinutes(5)
	return []comparison{
		h.memory(),
		h.ask(count(lastMinutes(120)), cold),
		h.ask(count(lastMinutes(120)), afterFlush),
		h.ask(count(online), exact),
		h.ask(check(200, online), exact),
		h.ask(lastSeen(200), exact),
		h.ask(listEverybody(online), exact),
		h.ask(count(online), aged),
		h.ask(check(200, online), aged),
		h.ask(lastSeen(200), aged),
	}
}

// longHistoryRows is about a million users a day, for as long as days are kept.
func longHistoryRows(bed *testbed, s scale, name string, uuids bool) []comparison {
	profiles := 50_000
	if uuids {
		profiles = 15_000 // since each name takes Redis's memory
	}
	h := newHistory(bed, historyPlan{
		name: name, uuids: uuids, days: 400, minutes: 5, peers: []peerData{bitmaps}, rounds: 7,
		copies: 200, profiles: s.of(profiles), perDay: s.of(5000), perMinute: s.of(50), perFlush: s.of(5),
	})
	return []comparison{
		h.memory(),
		h.ask(count(earlierMonth(2)), cold),
		h.ask(count(lastDays(400)), cold),
		h.ask(besideFetching(count(lastDays(30)), lastDays(30), countTogether), cold),
		h.ask(besideFetching(count(closedDays(30)), closedDays(30), countTogether), cold),
		h.ask(besideFetching(series(closedDays(30)), closedDays(30), countApart), cold),
		h.ask(frequency(30), cold),
		h.ask(lifecycle(30), cold),
		h.ask(newCohorts(30), cold),

		h.ask(count(lastDays(30)), afterFlush),
		h.ask(rollingSeries(30, 28), afterFlush),
		h.ask(frequency(30), afterFlush),
		h.ask(atLeast(5, 30), afterFlush),
		h.ask(lifecycle(30), afterFlush),
		h.ask(retention(30), afterFlush),
		h.ask(retentionOnOrAfter(30), afterFlush),
		h.ask(activity(60), exact),
		h.redisTraffic(trendsView(), afterFlush),
		h.redisCPU(lastSeen(200), exact),
		h.appLatency(eightAtOnce(), cold),
	}
}

// wideRangeRows is about days whose pages do not fit the default cache.
func wideRangeRows(bed *testbed, s scale) []comparison {
	h := newHistory(bed, historyPlan{
		name: "Wide range", days: 90, minutes: 5, rounds: 3,
		copies: 200, profiles: s.of(150_000), perDay: s.of(7500), perMinute: s.of(75), perFlush: s.of(100),
	})
	return []comparison{h.redisTraffic(trendsView(), afterFlush)}
}

// groupRows is about filters and breakdowns. Each workload's name has the word Groups, for --rows.
func groupRows(bed *testbed, s scale, ids string, uuids bool) []comparison {
	profiles := 50_000
	if uuids {
		profiles = 15_000 // since each name takes Redis's memory
	}
	month := newHistory(bed, historyPlan{
		name: "Groups in a month, " + ids, uuids: uuids, days: 31, minutes: 5, groups: true, peers: []peerData{bitmaps}, rounds: 7,
		copies: 200, profiles: s.of(profiles), perDay: s.of(5000), perMinute: s.of(50), perFlush: s.of(5),
	})
	tenants := newHistory(bed, historyPlan{
		name: "Groups in tenants, " + ids, uuids: uuids, days: 31, minutes: 5, tenants: s.of(3000), groups: true, rounds: 9,
		copies: 1, profiles: s.of(300_000), perDay: s.of(30_000), perMinute: s.of(3000), perFlush: s.of(50),
	})
	chart := newHistory(bed, historyPlan{
		name: "Groups to chart, " + ids, uuids: uuids, days: 30, minutes: 5, tenants: s.of(369), peers: []peerData{daySets}, rounds: 7,
		copies: 10, profiles: s.of(100_000), perDay: s.of(10_000), perMinute: s.of(300), perFlush: s.of(5),
	})
	many := newHistory(bed, historyPlan{
		name: "Groups of one user, " + ids, uuids: uuids, days: 90, minutes: 5, tenants: s.of(10_000), peers: []peerData{sortedSets}, rounds: 7,
		copies: 1, profiles: s.of(300_000), perDay: s.of(30_000), perMinute: s.of(3000), perFlush: s.of(50),
	})
	return []comparison{
		month.ask(filteredCount(30), cold),
		month.ask(filteredCount(30), exact),
		month.ask(filteredSeries(30), exact),
		month.ask(filteredRetention(30), exact),
		month.ask(filteredCount(30), afterFlush),
		month.ask(filteredSeries(30), afterFlush),
		month.ask(filteredRetention(30), afterFlush),
		tenants.bills(lastDays(30), cold),
		tenants.bills(lastDays(30), afterFlush),
		chart.ask(seriesByEvent(30), cold),
		chart.ask(seriesByEvent(30), exact),
		chart.ask(seriesByEvent(30), afterFlush),
		many.ask(eventsOfUser(), cold),
		many.ask(eventsOfUser(), exact),
	}
}

// writingRows is what steady marks cost in bytes, and in the CPU of a sidecar without Redis.
func writingRows(bed *testbed, s scale) []comparison {
	aof := newSteadyLoad(bed, 1000, s.of(480)) // long enough for two folds of the largest sheets
	return []comparison{
		aof.perMark(steadyPlan{events: s.of(5000), usersEach: 200, users: 10_000_000}),
		aof.perMark(steadyPlan{events: s.of(5000), usersEach: 2000, users: 10_000_000}),
		aof.perMark(steadyPlan{events: 1, usersEach: s.of(300_000), users: 3_000_000}),
		aof.perMark(steadyPlan{events: s.of(5000), usersEach: 200, users: 2000 + s.of(198_000), uuids: true}),
		aof.perMark(steadyPlan{events: s.of(5000), usersEach: 2000, users: 2000 + s.of(198_000), uuids: true}),
		aof.perMark(steadyPlan{events: 1, usersEach: s.of(100_000), users: s.of(500_000), uuids: true}),
		embeddedCPU(bed, embeddedPlan{
			days: s.of(90), perDay: s.of(50_000), users: s.of(100_000), events: 200,
			perSecond: 1000, duration: s.ofTime(45 * time.Second),
		}),
	}
}

// presenceRows is about connections, views and arrivals. Each workload's name has the word Presence, for --rows.
func presenceRows(bed *testbed, s scale) []comparison {
	steady := newChatLoad(bed, "Presence, steady connections", ChatPlan{
		Processes: 2 + s.of(18), Connections: s.of(1_000_000), Events: max(10, s.of(10_000)), Lifetime: s.ofTime(10 * time.Minute), Scale: s,
	}, s.ofTime(time.Minute), chatPhases{withoutViews: true, withViews: true})
	// Twenty processes that share a few cores hold each other up at the start of each minute. These have as many connections each.
	fewProcesses := newChatLoad(bed, "Presence, a fifth of those processes", ChatPlan{
		Processes: 2 + s.of(2), Connections: s.of(200_000), Events: max(10, s.of(10_000)), Lifetime: s.ofTime(10 * time.Minute), Scale: s,
	}, s.ofTime(time.Minute), chatPhases{withViews: true})
	brief := newChatLoad(bed, "Presence, brief connections", ChatPlan{
		Processes: 1 + s.of(3), Connections: s.of(250_000), Events: max(10, s.of(10_000)), Lifetime: 10 * time.Second, Scale: s,
	}, max(s.ofTime(6*time.Second), 100*time.Millisecond), chatPhases{withoutViews: true})
	views := newTenantViews(bed, s.of(10_000), s.ofTime(5*time.Second))
	arrivals := newArrivalLoad(bed, arrivalPlan{
		consumers: 3, burst: s.of(300_000), perSecond: 20_000, duration: s.ofTime(10 * time.Second),
	})
	return slices.Concat(
		steady.costRows(),
		steady.delayRows(),
		fewProcesses.delayRows(),
		[]comparison{brief.limitRow()},
		views.slidingRows(),
		views.connectedRows(),
		arrivals.rows("integer IDs", func(n uint32) string { return user{number: n}.String() }),
		arrivals.rows("UUIDs", uuidOf),
	)
}

// scale shrinks the table's sizes and durations, for trying it out. 1 is the full size.
type scale float64

func (s scale) of(n int) int { return max(1, int(float64(n)*float64(s))) }

func (s scale) ofTime(d time.Duration) time.Duration { return time.Duration(float64(d) * float64(s)) }
