package store

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"

	"github.com/rollcall/rollcall/internal/bitpage"
)

// userHash stands for an erased user in the erase log, which must not name them.
// The zero value stands for everybody.
type userHash = [16]byte

func hashUser(id []byte) userHash {
	sum := sha256.Sum256(id)
	return userHash(sum[:len(userHash{})])
}

// EraseLogMember is how the log says that a user was erased from an event.
// An empty event is all of them, and an empty ID is everybody: the event was dropped.
func EraseLogMember(id, event string) (member string) {
	if id != "" {
		sum := hashUser([]byte(id))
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
