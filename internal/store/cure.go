package store

import (
	"strings"

	"github.com/rollcall/rollcall/internal/bitpage"
)

// cureFor says what to do about a key that cannot be used. Its content is gone
// already, so each cure ends in a repair or a warning, never in a wrong answer.
func cureFor(key string) string {
	const keepOut = ", and keep other programs out of this prefix"
	_, tagged, _ := strings.Cut(key, "{")
	lane, name, _ := strings.Cut(tagged, "}:")
	switch kind, _, _ := strings.Cut(name, ":"); {
	case kind == "pages" || kind == "events" || kind == "ordinals":
		return "delete it, so that rollcall rebuilds it" + keepOut
	case kind == "plain" || kind == "packed" || kind == "sheet" || kind == "journal":
		return "restore it from a backup, or delete it and accept that replies which reach back to it warn data_lost" + keepOut
	case kind == "expiry":
		return "delete it, and then any keys of its lane that have no TTL and are past their retention" + keepOut
	case kind == "erased":
		return "restore it from a backup, or delete it and erase the same users again once every spool is delivered" + keepOut
	case kind == "state" && lane == bitpage.MetaLane.String():
		return "restore it from a backup, or delete it while every process has the namespace's --zone and --keep flags" + keepOut
	case strings.HasPrefix(lane, "n") && kind != "unpacked" && kind != "receipt" && kind != "busy" && kind != "erasing_from" && kind != "reclaiming":
		// A part of a dictionary would give one user two places, or two users one.
		return "restore it from a backup, or delete it together with all keys that have the same {" + lane +
			"}, never alone, and accept that replies warn data_lost" + keepOut
	}
	return "delete it" + keepOut
}
