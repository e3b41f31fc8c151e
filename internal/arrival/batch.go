package arrival

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"strconv"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// batchUsers is how many users a batch, or any script, has at most.
const batchUsers = 1000

// batch is some users who were announced together. The record of a group is a series of these.
type batch struct {
	number int64
	// tag is random, since a failover can use a number again.
	tag int64
	slot
	// losses is the group's count when the batch was made. Its ordinals mean nothing once that has grown.
	losses int64
	users  []announcedUser
}

// slot is what some users were announced for.
type slot struct {
	minute int64
	// missedUntil is 0, except for the users of a missed time, for whom it is the end of that time.
	missedUntil int64
}

// lastMinute is the latest minute whose search needs to know of the slot's users.
func (s slot) lastMinute() int64 { return max(s.minute, s.missedUntil) }

// announcedUser is a user in the record, which holds no name.
type announcedUser struct {
	bit bitpage.Bit
	// digest is set for a name. It finds the user in the erase log, and again after a failover has changed their ordinal.
	digest digest
}

// digest is the first half of what stands for a user in the erase log.
type digest uint64

func digestOf(id string) digest {
	user, _ := parseDigest(store.EraseLogMember(id, ""))
	return user
}

func parseDigest(logged string) (user digest, ok bool) {
	const digits = 16
	number, err := strconv.ParseUint(logged[:min(len(logged), digits)], 16, 64)
	return digest(number), err == nil
}

// newTag returns a number of 15 digits, so that four more still fit the second half of a stream ID.
func newTag() int64 {
	const least = 100_000_000_000_000
	return least + rand.Int64N(8*least)
}

// position returns the user's small ID or ordinal.
func (u announcedUser) position() uint32 { return u.bit.Page.Base() + u.bit.Offset }

// encode writes the header's numbers, and then how far each user's lane and position lie from those before.
func (b *batch) encode() []byte {
	var data []byte
	for _, number := range []int64{b.number, b.tag, b.minute, b.missedUntil, b.losses} {
		data = binary.AppendVarint(data, number)
	}
	var previous int64
	for _, user := range b.users {
		place := int64(user.bit.Page.Lane)<<32 | int64(user.position())
		data = binary.AppendVarint(data, place-previous)
		previous = place
		if user.bit.Page.Lane.HoldsNames() {
			data = binary.BigEndian.AppendUint64(data, uint64(user.digest))
		}
	}
	return data
}

var errDamagedBatch = errors.New("it has a damaged batch")

func decodeBatch(data []byte) (b batch, err error) {
	for _, field := range []*int64{&b.number, &b.tag, &b.minute, &b.missedUntil, &b.losses} {
		number, size := binary.Varint(data)
		if size <= 0 {
			return batch{}, errDamagedBatch
		}
		*field = number
		data = data[size:]
	}
	b.users = make([]announcedUser, 0, min(len(data), batchUsers))
	var place int64
	for len(data) > 0 {
		step, size := binary.Varint(data)
		place += step
		if size <= 0 || place < 0 || place>>32 >= int64(bitpage.Lanes) {
			return batch{}, errDamagedBatch
		}
		data = data[size:]
		user := announcedUser{bit: bitpage.BitIn(bitpage.Lane(place>>32), uint32(place))}
		if user.bit.Page.Lane.HoldsNames() {
			const digestBytes = 8
			if len(data) < digestBytes {
				return batch{}, errDamagedBatch
			}
			user.digest = digest(binary.BigEndian.Uint64(data))
			data = data[digestBytes:]
		}
		b.users = append(b.users, user)
	}
	return b, nil
}
