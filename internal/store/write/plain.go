package write

import (
	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// Redis passes on to its append-only file and its replicas each command that adds users to a plain page. This file
// chooses among the ways to add them, by those bytes and by Redis's CPU. The users can be set in each page, or be
// put into a scratch key once and ORed into the minute, the hour and the day from there.
const (
	// bitfieldBytes is what BITFIELD takes for each user.
	bitfieldBytes = 36
	// An upload of the page's bytes costs the least CPU, from minUploadUsers on. It is worth several times
	// BITFIELD's bytes, but no more than maxUploadBytes for each user.
	minUploadUsers, maxUploadBytes = 256, 135
	// SETBIT costs more than BITFIELD, on miniredis far more.
	minUploadUsersWithoutBitfield = 16
	// maxRangeBytes is where handing bytes to Lua comes to cost more than an upload.
	maxRangeBytes = 8 << 10
)

// plainOperation starts the operation that adds the users to so many plain pages.
func (w *Writer) plainOperation(users *roaring.Bitmap, pages int) scriptOperation {
	const pageCommands = 20 // a new page is sized and indexed too
	count := int(users.GetCardinality())
	start, size := int(users.Minimum()/8), int(users.Maximum()/8+1)
	if w.lacksBitfield && count >= minUploadUsersWithoutBitfield {
		return uploadOperation(users, pages, size)
	}

	// ORing the scratch key into a page takes Redis about as long as setting this many bits there.
	mergeBits := 16 + size/2048
	mergeCommands := pages * (pageCommands + mergeBits)
	isWorthMerging := (pages-1)*count >= 2*mergeBits || count >= minUploadUsers
	switch {
	case isWorthMerging && size-start <= min(bitfieldBytes*count, maxRangeBytes): // as new users mostly are
		return scriptOperation{
			kind: "mergeRange",
			args: []any{pages, start, bitpage.EncodePlain(users, size)[start:]},
			load: redisrun.Load{Bytes: size - start, Commands: mergeCommands},
		}
	case count >= minUploadUsers && size <= maxUploadBytes*count:
		return uploadOperation(users, pages, size)
	case isWorthMerging && pages > 1:
		return scriptOperation{
			kind: "mergeBits",
			args: redisrun.AppendPointers([]any{pages, count}, users.ToArray()),
			load: redisrun.Load{Commands: mergeCommands + count},
		}
	}

	// A string that grows in steps takes up to twice its size, so one that is
	// bound to be large is sized once.
	presize := 0
	if size > bitpage.PlainBytes/2 {
		presize = bitpage.PlainBytes
	}
	return scriptOperation{
		kind: "bits",
		args: redisrun.AppendPointers([]any{pages, presize, count}, users.ToArray()),
		load: redisrun.Load{Commands: pages * (pageCommands + count)},
	}
}

func uploadOperation(users *roaring.Bitmap, pages, size int) scriptOperation {
	return scriptOperation{
		kind:   "mergeUpload",
		args:   []any{pages},
		upload: &redisrun.Upload{Bytes: size, Encode: func() []byte { return bitpage.EncodePlain(users, size) }},
		load:   redisrun.Load{Bytes: redisrun.ScriptBytes/2 + 1}, // a script has one upload, so two must never fit
	}
}
