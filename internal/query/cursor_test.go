package query

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
)

func FuzzCursor(f *testing.F) {
	for _, body := range []string{
		`{"s":[{"e":"active","f":1773999960,"t":1774000020}],"a":1,"c":3,"n":{"l":1,"p":1,"o":5}}`,
		`{"s":[{"e":"a","f":1773999961,"t":9223372036854775800}],"y":1,"n":{"n":"ann"},"h":[{"n":3,"t":"ab"}]}`,
		`{"s":[],"a":1}`, `{"a":-1,"y":2}`, `null`, ``,
	} {
		f.Add([]byte(body))
	}
	attempt := &Attempt{Calendar: calendar.Calendar{Zone: time.UTC, Keep: calendar.DefaultKeep}, Now: time.Unix(1774000000, 0)}
	f.Fuzz(func(t *testing.T, body []byte) {
		if _, err := parseCursor(base64.RawURLEncoding.EncodeToString(append(body, "sum?"...))); !errors.Is(err, fault.ErrBadRequest) {
			t.Fatalf("a wrong checksum gave %v", err)
		}
		c, err := parseCursor(base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body))))
		if err != nil {
			return
		}
		if again, err := parseCursor(c.String()); err == nil && again.String() != c.String() {
			t.Fatalf("%+v came back as %+v", c, again)
		}
		formula, err := attempt.resume(c)
		if err != nil {
			if !errors.Is(err, fault.ErrBadWindow) {
				t.Fatalf("an error of no kind: %v", err)
			}
			return
		}
		if !formula.apply(slices.Repeat([]*roaring.Bitmap{roaring.New()}, len(formula.sources))).IsEmpty() {
			t.Fatal("users out of nobody")
		}
	})
}
