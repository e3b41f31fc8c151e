package cli

import (
	"maps"
	"slices"
)

// onlineUsers is the set that a stream of changes describes.
type onlineUsers map[string]struct{}

func (o onlineUsers) apply(joined, left []string) {
	for _, id := range joined {
		o[id] = struct{}{}
	}
	for _, id := range left {
		delete(o, id)
	}
}

// changeTo returns who must join and leave for the set to be ids.
func (o onlineUsers) changeTo(ids []string) (joined, left []string) {
	missing := maps.Clone(o)
	for _, id := range ids {
		if _, known := o[id]; !known {
			joined = append(joined, id)
		}
		delete(missing, id)
	}
	return joined, slices.Sorted(maps.Keys(missing))
}
