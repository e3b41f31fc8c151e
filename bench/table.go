package main

import "time"

// comparisons is the table of docs/performance.md: each row is a workload and a
// question, and says how rollcall and each peer answer it. The rows of a workload stand together.
//
// To ask a new question of a history, write it in questions.go or engagement.go, and add a row here.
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

	integers := newHistory(bed, historyPlan{
		name: "Online, integer IDs", step: time.Minute, steps: 120, rounds: 21, peers: []peerData{sortedSets, bitmaps},
		copies: 20, profiles: s.of(500_000), perStep: s.of(500), perFlush: s.of(10),
	})
	uuids := newHistory(bed, historyPlan{
		name: "Online, UUIDs", step: time.Minute, steps: 120, rounds: 21, peers: []peerData{sortedSets}, uuids: true,
		copies: 20, profiles: s.of(50_000), perStep: s.of(500), perFlush: s.of(10),
	})
	tenants := newHistory(bed, historyPlan{
		name: "Small events", step: time.Minute, steps: 5, rounds: 21, peers: []peerData{sortedSets}, events: s.of(3000),
		copies: 1, profiles: s.of(10_000_000), perStep: s.of(12_000), perFlush: s.of(200),
	})
	days := newHistory(bed, historyPlan{
		name: "Engagement", step: 24 * time.Hour, steps: 60, rounds: 5, peers: []peerData{bitmaps},
		copies: 200, profiles: s.of(50_000), perStep: s.of(5000), perFlush: s.of(5),
	})

	return []comparison{
		gin.appWithTrack(),
		sidecar.oneMarkARequest(),
		sidecar.batchesOverHTTP(),
		sidecar.statsD(),

		cpu.perMark("no ID repeats", distinct, viaSetbitCalls, viaSetbitPipeline, viaSetbitBatches),
		cpu.perMark("Zipf-skewed", skewed, viaSetbitPipeline, viaSetbitBatches),
		cpu.perMark("new events", smallEvents, viaZadd),

		integers.memory(),
		integers.ask(count(5), afterFlush),
		integers.ask(count(5), unchanged),
		integers.ask(count(120), afterFlush),
		integers.ask(count(120), cold),
		integers.ask(list(5), afterFlush),
		integers.ask(check(200, 5), afterFlush),
		integers.ask(lastSeen(200), afterFlush),
		integers.ask(inLiveView(5), unchanged),

		uuids.memory(),
		uuids.ask(count(5), afterFlush),
		uuids.ask(list(5), afterFlush),
		uuids.ask(check(200, 5), afterFlush),
		uuids.ask(lastSeen(200), afterFlush),
		uuids.ask(inLiveView(5), unchanged),

		tenants.memory(),
		tenants.ask(countEach(5), afterFlush),
		tenants.ask(countEach(5), cold),

		days.memory(),
		days.ask(count(30), afterFlush),
		days.ask(count(30), cold),
		days.ask(rollingSeries(30, 28), afterFlush),
		days.ask(frequency(30), afterFlush),
		days.ask(frequency(30), cold),
		days.ask(atLeast(5, 30), afterFlush),
		days.ask(lifecycle(30), afterFlush),
		days.ask(lifecycle(30), cold),
		days.ask(retention(30), afterFlush),
		days.ask(retentionOnOrAfter(30), afterFlush),
		days.ask(activity(60), afterFlush),
	}
}

// scale shrinks the table's sizes and durations, for trying it out. 1 is the full size.
type scale float64

func (s scale) of(n int) int { return max(1, int(float64(n)*float64(s))) }

func (s scale) ofTime(d time.Duration) time.Duration { return time.Duration(float64(d) * float64(s)) }
