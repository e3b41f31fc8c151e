// Package wake lets one goroutine tell another that there is work, without waiting for it.
package wake

// Signal wakes whoever waits on the channel, now or when they next wait. The channel must have room for one value.
func Signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
