package buffer

import "github.com/rollcall/rollcall/internal/ident"

// Placeholder returns the first ID that was taken though it stands for a missing value, or "". It takes no lock.
func (b *Buffer) Placeholder() string {
	if id := b.placeholder.Load(); id != nil {
		return *id
	}
	return ""
}

// notePlaceholder needs the lock. It comes after the filter, so that repeats do not pay for it.
func (b *Buffer) notePlaceholder(name string) {
	if b.placeholder.Load() == nil && ident.IsPlaceholder(name) {
		b.placeholder.Store(new(name))
	}
}
