package main

// The first release's leads over its peers, with the default flags on Redis
// 7.0. They are ratios, since times say little on another machine.
const (
	releasedUUIDRepeat = 2.8
	releasedMemory     = 157 / 9.1
	releasedUUIDMemory = 110 / 96.0
)

var releasedCPU = map[method]float64{viaSetbitCalls: 31, viaSetbitPipeline: 34}

// nearRelease wants a cost that is at most a fifth above the release's.
func (r *report) nearRelease(what string, lead, releasedLead float64) {
	r.atMost(what+"; cost / the release's", releasedLead/lead, 1.2)
}
