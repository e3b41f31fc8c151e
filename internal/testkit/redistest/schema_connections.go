package redistest

import (
	"strconv"
	"strings"
)

// This file is the section "Connections" of docs/storage.md as a check.

func (l *lane) connectionKinds() map[string]keyKind {
	_, anybodyIsConnected := l.keys["events"]
	return map[string]keyKind{
		"state":   {"hash", false, nothing, nil},
		"changes": {"stream", !anybodyIsConnected, nothing, nil},
		"events":  {"zset", false, nothing, nil},
		"users":   {"set", false, anyText, nil},
		"shared":  {"hash", false, nothing, nil},
		"leases":  {"zset", false, nothing, nil},
		"holder":  {"hash", false, anyText, nil},
		"erases":  {"zset", true, nothing, nil},
		"receipt": {"string", true, anyText, nil},
	}
}

func (l *lane) checkConnections() {
	holdersOf := map[string]int{}
	pairs := 0
	for name, key := range l.keys {
		holder, isHolder := strings.CutPrefix(name, "holder:")
		if !isHolder {
			continue
		}
		if !l.has("leases", holder) {
			l.fail(WholeConnections, name, "has no lease")
		}
		for pair := range key.Hash {
			holdersOf[pair]++
		}
		pairs += len(key.Hash)
	}
	l.checkHolderRecords()
	l.checkConnectedUsers(holdersOf)

	for field, want := range map[string]int{
		"pairs":   pairs,
		"holders": len(l.keys["leases"].Sorted),
		"events":  len(l.keys["events"].Sorted),
		"shared":  len(l.keys["shared"].Hash),
	} {
		if got := l.number(field); got != want {
			l.fail(WholeConnections, "state", "has %d as %s, want %d", got, field, want)
		}
	}
}

func (l *lane) checkHolderRecords() {
	records := 0
	for field, record := range l.keys["state"].Hash {
		holder, isHolder := strings.CutPrefix(field, "holder:")
		if !isHolder {
			continue
		}
		records++
		size := len(l.keys[field].Hash)
		if parts := strings.Fields(record); len(parts) < 2 || parts[1] != strconv.Itoa(size) || !l.has("leases", holder) {
			l.fail(WholeConnections, "state", "has the record %q for %q, which has %d pairs or no lease", record, holder, size)
		}
	}
	if leases := len(l.keys["leases"].Sorted); leases != records {
		l.fail(WholeConnections, "leases", "has %d holders, but the state has %d", leases, records)
	}
}

func (l *lane) checkConnectedUsers(holdersOf map[string]int) {
	shared := l.keys["shared"].Hash
	for pair, holders := range holdersOf {
		event, user, _ := strings.Cut(pair, "\t")
		if !l.has("users:"+event, user) || !l.has("events", event) {
			l.fail(WholeConnections, "users:"+event, "lacks %q, whom a holder has, or is not listed", user)
		}
		if others, _ := strconv.Atoi(shared[pair]); others != holders-1 {
			l.fail(WholeConnections, "shared", "has %d for %q, which has %d holders", others, pair, holders)
		}
	}
	for pair := range shared {
		if holdersOf[pair] < 2 {
			l.fail(WholeConnections, "shared", "has %q, which has %d holders", pair, holdersOf[pair])
		}
	}
	for name, key := range l.keys {
		event, isUsers := strings.CutPrefix(name, "users:")
		for _, user := range key.Set {
			if isUsers && holdersOf[event+"\t"+user] == 0 {
				l.fail(WholeConnections, name, "has %q, whom no holder has", user)
			}
		}
	}
	for _, event := range l.keys["events"].Sorted {
		if _, hasUsers := l.keys["users:"+string(event.Member)]; !hasUsers {
			l.fail(WholeConnections, "events", "has %q, which has no users", event.Member)
		}
	}
}
