package main

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// cpuLoad is the workload in which a fleet marks, and Redis's CPU is what is compared.
type cpuLoad struct {
	bed      *testbed
	workload *workload
	fleet    Fleet
	duration time.Duration
}

func newCPULoad(bed *testbed, duration time.Duration) cpuLoad {
	fleet := Fleet{Processes: 4, Goroutines: 8}
	description := fmt.Sprintf("%d processes mark into empty keys. rollcall flushes every second and writes\n"+
		"the minute, the hour and the day; a peer writes only one key.\n"+
		"The peers go as fast as they can, which is their cheapest. Packing is not included.", fleet.Processes)
	return cpuLoad{bed, &workload{name: "Redis CPU per mark", description: description}, fleet, duration}
}

// perMark compares rollcall under a load with peers that mark the same traffic at full speed.
func (c cpuLoad) perMark(name string, ours load, peers ...method) comparison {
	question := fmt.Sprintf("%s, %s users", name, withCommas(ours.traffic.Users))
	if ours.events > 0 {
		question += fmt.Sprintf(" in %s events", withCommas(ours.events))
	}
	pace := "full speed"
	if ours.rate > 0 {
		pace = withCommas(ours.rate) + " marks a second"
	}
	ours.method = viaRollcall
	return comparison{
		workload: c.workload,
		question: fmt.Sprintf("%s, at %s for %v", question, pace, cmp.Or(ours.duration, c.duration)),
		unit:     inSeconds,
		rounds:   3,
		rollcall: c.cpuPerMark(ours),
		peers: mapSlice(peers, func(m method) contender {
			return contender{m.String(), c.cpuPerMark(load{method: m, traffic: ours.traffic, events: ours.events})}
		}),
	}
}

func (c cpuLoad) cpuPerMark(l load) measurement {
	l.fleet = c.fleet
	l.flushInterval = defaultFlushInterval
	l.duration = cmp.Or(l.duration, c.duration)
	return func(ctx context.Context) (float64, error) {
		cost, err := c.bed.measure(ctx, l)
		return cost.cpuPerMark(), err
	}
}
