package aggregator

import "go.uber.org/zap"

// warnOfPlaceholder is for after the buffer has taken a name, since nothing may be logged under its lock.
func (a *Aggregator) warnOfPlaceholder() {
	if id := a.buffer.Placeholder(); id != "" {
		a.placeholderOnce.Do(func() {
			a.log.Warn("an ID that stands for a missing value is counted as a user: mark only known users, and erase this one", zap.String("id", id))
		})
	}
}
