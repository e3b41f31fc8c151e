// Package connection knows who is connected now, as opposed to who was active lately.
//
// A holder is a process, or a session that a client has named. It has a lease and a set of pairs, each of an
// event and a user. A user is connected to an event while any holder has that pair. docs/storage.md has the keys.
//
//	holders.go         every holder in Redis, and reading them
//	apply.go           changing a holder's pairs
//	clear.go           releasing a holder, and clearing those whose lease has run out
//	damage.go          starting over after Redis has evicted a key
//	process.go         this process's connections and their grace
//	process_marks.go   their mark in each minute; process_erase.go, ending those that an erase concerns
//	process_send.go    keeping Redis's copy of them current; process_compare.go, mending it after a loss
//	session.go         sessions, and their marks
//	erase.go           how an erase or a drop reaches connections, with the other files of that name
//	copy.go            what this process knows of everybody's, and the rounds that keep it current
//	copy_selection.go  the events and patterns in the copy, and its limit; usertree.go, their users
//	copy_read.go       following the stream and loading; copy_poll.go, following it without a script
//	copy_recovery.go   keeping users whom Redis has lost
//	copy_query.go      counts, checks and lists; copy_follow.go and update.go, telling views of changes
//	copy_parts.go      doing in parts what takes long for a large selection
package connection

import (
	"strings"
	"time"
)

// Pair is a user in an event.
type Pair struct{ Event, User string }

// String returns the pair as Redis has it. Neither part can hold a tab.
func (p Pair) String() string { return p.Event + "\t" + p.User }

// ParsePair is the reverse of [Pair.String].
func ParsePair(text string) Pair {
	event, user, _ := strings.Cut(text, "\t")
	return Pair{Event: event, User: user}
}

// Held is a pair of some holder.
type Held struct {
	Pair
	// Since is the time of its latest join, on Redis's clock.
	Since time.Time
}

const (
	sessionPrefix = "session:"
	processPrefix = "process:"
)

// SessionHolder returns the holder's name for a session.
func SessionHolder(name string) string { return sessionPrefix + name }
