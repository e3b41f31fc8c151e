package main

import (
	"math"
	"math/bits"
	"math/rand/v2"
)

// maxSpread leaves room for probes among the IDs that are their own bit position.
const maxSpread = 250_000_000

// traffic is a numbered sequence of requests. It is the same in every process,
// so the parent can work out exactly whom the workers have marked.
type traffic interface {
	length() int64
	// fill writes the users of the requests first, first+stride and so on.
	fill(users []user, first, stride int64)
}

// TrafficPlan describes traffic to another process.
type TrafficPlan struct {
	Users, Spread int
	Skew          float64
	NoRepeats     bool     // each user comes once, and then the traffic ends
	Log           []string // if set, these IDs come once, in order
}

func (p TrafficPlan) build() traffic {
	switch {
	case p.Log != nil:
		return listedTraffic(mapSlice(p.Log, userOf))
	case p.NoRepeats:
		return listedTraffic(mapSlice(distinctIDs(p.Users, p.Spread), func(n uint32) user { return user{number: n} }))
	default:
		return newZipfTraffic(distinctIDs(p.Users, p.Spread), p.Skew)
	}
}

// ceiling is above every number in the traffic.
func (p TrafficPlan) ceiling() int {
	if p.Log == nil {
		return p.Spread
	}
	highest := 0
	for _, id := range p.Log {
		highest = max(highest, int(userOf(id).number))
	}
	return highest + 1
}

func (p TrafficPlan) fitsBitmaps() bool {
	for _, id := range p.Log {
		if u := userOf(id); u.name != "" || u.number >= maxSpread {
			return false
		}
	}
	return true
}

// distinctIDs is ascendingIDs in a shuffled order, which is the same in every process.
func distinctIDs(n, spread int) []uint32 {
	random := rand.New(rand.NewPCG(0, 1))
	ids := ascendingIDs(n, spread, random)
	random.Shuffle(n, func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	return ids
}

// ascendingIDs draws one ID from each of n equal slices of the spread.
func ascendingIDs(n, spread int, random *rand.Rand) []uint32 {
	ids := make([]uint32, n)
	for i := range ids {
		low := int64(i) * int64(spread) / int64(n)
		high := int64(i+1) * int64(spread) / int64(n)
		ids[i] = uint32(low + random.Int64N(high-low))
	}
	return ids
}

// listedTraffic has each request written out.
type listedTraffic []user

func (t listedTraffic) length() int64 { return int64(len(t)) }

func (t listedTraffic) fill(users []user, first, stride int64) {
	for i := range users {
		users[i] = t[first+int64(i)*stride]
	}
}

// zipfTraffic draws every request afresh, since a looped recording would leave
// out the rare users. It is an alias table: rand.Zipf costs more than a mark,
// and cannot jump to a request's number.
type zipfTraffic []aliasSlot

// aliasSlot yields its own ID for a coin below keep, and otherwise the alias.
type aliasSlot struct{ keep, own, alias uint32 }

func newZipfTraffic(ids []uint32, skew float64) zipfTraffic {
	shares := make([]float64, len(ids))
	var total float64
	for rank := range shares {
		shares[rank] = math.Pow(float64(rank+1), -skew)
		total += shares[rank]
	}
	slots := make(zipfTraffic, len(ids))
	var light, heavy []int
	for rank, id := range ids {
		slots[rank] = aliasSlot{own: id, alias: id}
		shares[rank] *= float64(len(ids)) / total
		if shares[rank] < 1 {
			light = append(light, rank)
		} else {
			heavy = append(heavy, rank)
		}
	}
	for len(light) > 0 && len(heavy) > 0 {
		giver, taker := light[0], heavy[0]
		light = light[1:]
		slots[giver].keep = uint32(shares[giver] * math.MaxUint32)
		slots[giver].alias = ids[taker]
		shares[taker] -= 1 - shares[giver]
		if shares[taker] < 1 {
			light = append(light, taker)
			heavy = heavy[1:]
		}
	}
	return slots
}

func (t zipfTraffic) length() int64 { return math.MaxInt64 / 2 }

func (t zipfTraffic) fill(users []user, first, stride int64) {
	for i := range users {
		index, coin := bits.Mul64(scramble(uint64(first+int64(i)*stride)), uint64(len(t)))
		slot := t[index]
		number := slot.alias
		if uint32(coin>>32) < slot.keep {
			number = slot.own
		}
		users[i] = user{number: number}
	}
}

// scramble is the nth output of the SplitMix64 generator.
func scramble(n uint64) uint64 {
	n = (n + 1) * 0x9e3779b97f4a7c15
	n = (n ^ n>>30) * 0xbf58476d1ce4e5b9
	n = (n ^ n>>27) * 0x94d049bb133111eb
	return n ^ n>>31
}
