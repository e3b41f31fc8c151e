package redistest

import "strings"

// arrivalKinds is the keys of the arrival groups, by docs/storage.md.
var arrivalKinds = map[string]keyKind{
	"groups":    {"set", false, nothing, nil},
	"group":     {"hash", false, anyText, (*lane).checkGroupIsListed},
	"stream":    {"stream", false, anyText, (*lane).checkGroupIsListed},
	"announced": {"zset", false, anyText, (*lane).checkGroupIsListed},
}

// checkGroupIsListed checks that an erase would find the key, and so would whoever deletes its group.
func (l *lane) checkGroupIsListed(name string, _ Key) {
	_, group, _ := strings.Cut(name, ":")
	if !l.has("groups", group) {
		l.fail(KnownKeys, name, "is of a group that is not listed")
	}
}
