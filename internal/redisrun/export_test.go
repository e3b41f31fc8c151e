package redisrun

// SetNearby has the next quick call go as if the last one had been quick indeed.
func (r *Runner) SetNearby() { r.isNearby.Store(true) }
