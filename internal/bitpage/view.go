package bitpage

import (
	"io"
	"unsafe"

	"github.com/RoaringBitmap/roaring/v2"
)

// viewOf reads a portable roaring bitmap without copying it. The bitmap must not be changed.
//
// Roaring's FromUnsafeBytes would mark the containers as copy-on-write. Every union or difference of the bitmap could
// then share one of them, and so keep the whole value in memory, unseen by the cache's accounts.
func viewOf(body string) (*roaring.Bitmap, error) {
	users := roaring.New()
	_, err := users.ReadFrom(&viewReader{body: body})
	return users, err
}

// viewHeapBytes estimates the memory of a view, and of a value that has an allocation to itself.
func viewHeapBytes(users *roaring.Bitmap, valueBytes int) int64 {
	const (
		headerBytes, containerBytes = 128, 64
		// Go rounds a small allocation up by as much as a sixth, and a larger one to whole pages of memory.
		mostSmallBytes, memoryPageBytes = 32 << 10, 8 << 10
	)
	allocated := valueBytes + valueBytes/6
	if valueBytes > mostSmallBytes {
		allocated = (valueBytes/memoryPageBytes + 1) * memoryPageBytes
	}
	return headerBytes + containerBytes*int64(users.Stats().Containers) + int64(allocated)
}

// viewReader has the methods by which roaring's ReadFrom takes slices of its input in place of copies.
type viewReader struct {
	body string
	at   int
}

func (r *viewReader) Next(bytes int) ([]byte, error) {
	start := r.at
	if err := r.SkipBytes(bytes); err != nil {
		return nil, err
	}
	return unsafe.Slice(unsafe.StringData(r.body[start:r.at]), bytes), nil
}

func (r *viewReader) SkipBytes(bytes int) error {
	if bytes > len(r.body)-r.at {
		return io.ErrUnexpectedEOF
	}
	r.at += bytes
	return nil
}

func (r *viewReader) ReadUInt16() (uint16, error) {
	if err := r.SkipBytes(2); err != nil {
		return 0, err
	}
	return uint16(wordAt(r.body, r.at-2)), nil
}

func (r *viewReader) ReadUInt32() (uint32, error) {
	if err := r.SkipBytes(4); err != nil {
		return 0, err
	}
	return uint32(wordAt(r.body, r.at-4)) | uint32(wordAt(r.body, r.at-2))<<16, nil
}

func (r *viewReader) NextReturnsSafeSlice() bool { return true }
func (r *viewReader) GetReadBytes() int64        { return int64(r.at) }

func (r *viewReader) Read(into []byte) (int, error) {
	next, err := r.Next(len(into))
	return copy(into, next), err
}
