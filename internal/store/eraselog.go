package store

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"

	"github.com/rollcall/rollcall/internal/bitpage"
)

// digest stands for an erased user in the erase log, which must not name them.
// The zero value stands for everybody.
type digest = [16]byte

func digestOf(id []byte) digest {
	sum := sha256.Sum256(id)
	return digest(sum[:len(digest{})])
}

// EraseLogMember is how the log says that a user was erased from an event.
// An empty event is all of them, and an empty ID is everybody: the event was dropped.
func EraseLogMember(id, event string) (member string) {
	if id != "" {
		sum := digestOf([]byte(id))
		member = hex.EncodeToString(sum[:])
	}
	if event != "" {
		member += ":" + event
	}
	return member
}

// ParseErasing reads the members of a lane's set of users who are being erased. Without any it returns nil.
func ParseErasing(lane bitpage.Lane, members []string) bitpage.Pages {
	if len(members) == 0 {
		return nil
	}
	users := bitpage.Pages{}
	for _, member := range members {
		if position, err := strconv.ParseUint(member, 10, 32); err == nil {
			users.Add(bitpage.BitIn(lane, uint32(position)))
		}
	}
	return users
}
