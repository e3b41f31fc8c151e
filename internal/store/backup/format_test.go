package backup

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	_ "time/tzdata"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/cespare/xxhash/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/store"
)

var update = flag.Bool("update", false, "rewrite golden files")

const goldenPath = "testdata/format1.backup"

var (
	berlin, _  = time.LoadLocation("Europe/Berlin")
	goldenTime = time.Date(2026, 1, 2, 20, 4, 0, 0, time.UTC)
	buckets    = calendar.Calendar{Zone: berlin}.Buckets(goldenTime.Unix())
)

// encode returns a backup with a sound header, end marker and checksums.
func encode(items func(*encoder)) []byte {
	var file bytes.Buffer
	header := Header{Zone: berlin, Keep: calendar.DefaultKeep}
	for lane := range header.began {
		header.began[lane] = goldenTime.UnixMicro() + int64(lane)
	}
	e := newEncoder(&file, header)
	items(e)
	_ = e.end(footer{lostAt: 1_700_000_000, wholeSince: [...]int64{1_767_377_040, 1_766_692_800, 1_732_748_400}})
	return file.Bytes()
}

func sample() []byte {
	return encode(func(e *encoder) {
		many := roaring.New()
		many.AddRange(10, 1500)
		e.erase(store.EraseLogEntry{Lane: 0, Member: store.EraseLogMember("42", ""), Score: goldenTime.UnixMicro() - 1})
		e.page(bitpage.SmallBit(17 * bitpage.Bits).Page)
		e.rows([]fileRow{{"course:7", buckets[0], roaring.BitmapOf(5, 70_000)}, {"active", buckets[1], many}, {"empty", buckets[2], roaring.New()}})
		e.page(bitpage.Page{Lane: bitpage.NameLane("zoë")})
		e.name(33, "zoë")
		e.row(fileRow{"active", buckets[2], roaring.BitmapOf(33)})
		e.erase(store.EraseLogEntry{Lane: 3, Member: store.EraseLogMember("", "typo"), Score: goldenTime.UnixMicro() + 99})
	})
}

// describe lists what a decoder finds.
func describe(file []byte) (lines []string, err error) {
	d, err := newDecoder(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	say := func(format string, args ...any) error {
		lines = append(lines, fmt.Sprintf(format, args...))
		return nil
	}
	names := pageUsers{backup: bytes.NewReader(file)}
	err = d.walk(itemHandlers{
		erase: func(e store.EraseLogEntry) error {
			return say("erase %s %s %+d", e.Lane, e.Member, e.Score-d.began[e.Lane])
		},
		page: func(page bitpage.Page) error { names.turnTo(page); return nil },
		name: names.noteName,
		row: func(r fileRow) (err error) {
			var first, last string
			if !r.users.IsEmpty() {
				first, err = names.id(r.users.Minimum())
				if err == nil {
					last, err = names.id(r.users.Maximum())
				}
			}
			return errors.Join(err, say("%s %s %d: %d %s %s", r.event, r.bucket.Tier, r.bucket.Start, r.users.GetCardinality(), first, last))
		},
	})
	_ = say("%s %v %s %v", d.Zone, d.Keep, d.Began().Format(time.RFC3339), d.footer)
	return lines, err
}

func TestGoldenBackupIsWrittenAndRead(t *testing.T) {
	if *update {
		if err := os.WriteFile(goldenPath, sample(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	golden, err := os.ReadFile(goldenPath)
	if err != nil || !bytes.Equal(golden, sample()) {
		t.Errorf("the format has changed, which needs a new version (%v)", err)
	}
	want := []string{
		"erase i0 73475cb40a568e8da8a045ced110137e -1",
		"course:7 minute 1767384240: 2 16711685 16781680",
		"active hour 1767384000: 1490 16711690 16713179",
		"empty day 1767308400: 0  ",
		"active day 1767308400: 1 zoë zoë",
		"erase i3 :typo +96",
		"Europe/Berlin [2h0m0s 192h0m0s 9600h0m0s] 2026-01-02T21:04:00+01:00 {1700000000 [1767377040 1766692800 1732748400]}",
	}
	if lines, err := describe(golden); err != nil || !slices.Equal(lines, want) {
		t.Errorf("read %s\n(%v)", strings.Join(lines, "\n"), err)
	}
	if header, err := ReadHeader(bytes.NewReader(golden[:300])); err != nil || header.Zone.String() != "Europe/Berlin" || header.Keep != calendar.DefaultKeep {
		t.Errorf("header = %v, %v", header, err)
	}
}

func wantRefusal(t *testing.T, file []byte, words string) {
	t.Helper()
	if _, err := Summarize(bytes.NewReader(file)); !errors.Is(err, fault.ErrBadRequest) || !strings.Contains(err.Error(), words) {
		t.Errorf("error = %v, want a bad request that says %q", err, words)
	}
}

func TestEveryCutAndEveryFlippedBitIsRefused(t *testing.T) {
	file := sample()
	for at := range file {
		if at > 0 {
			wantRefusal(t, file[:at], "truncated")
		}
		for bit := range 8 {
			flipped := slices.Clone(file)
			flipped[at] ^= 1 << bit
			wantRefusal(t, flipped, "backup")
		}
	}
}

// frames cuts a backup into its first line and its frames, as far as it has any.
func frames(file []byte) (parts [][]byte) {
	for size := len(magic+version) + 1; size <= len(file); {
		parts, file = append(parts, file[:size]), file[size:]
		if len(file) < frameHeadBytes {
			break
		}
		size = frameHeadBytes + int(binary.BigEndian.Uint32(file[1:])) + frameSumBytes
	}
	return parts
}

func TestBadBackupsAreRefusedByName(t *testing.T) {
	good, parts, names := sample(), frames(sample()), bitpage.Page{Lane: bitpage.NameLane("zoë")}
	for _, test := range []struct {
		words string
		file  []byte
	}{
		{"empty", nil},
		{"not a rollcall backup", []byte("event,time,id\n")},
		{"unpack it", []byte("\x1f\x8b\x08\x00")},
		{"as text", bytes.ReplaceAll(good, []byte("\n"), []byte("\r\n"))},
		{"format 2, which is newer", bytes.Replace(good, []byte(" 1\n"), []byte(" 2\n"), 1)},
		{"oversized", slices.Concat(parts[0], parts[1], []byte("R\xff\xff\xff\xff"))},
		{"more follows", slices.Concat(good, good)},
		{"checksum", slices.Concat(slices.Delete(slices.Clone(parts), 2, 3)...)},
		{"checksum", slices.Concat(slices.Insert(slices.Clone(parts), 2, parts[2])...)},
		{"unknown kind", encode(func(e *encoder) { e.item('?') })},
		{"malformed", encode(func(e *encoder) { e.row(fileRow{"no-page", buckets[2], roaring.BitmapOf(1)}) })},
		{"malformed", encode(func(e *encoder) { e.page(bitpage.Page{Lane: 2, Number: 1}) })},
		{"malformed", encode(func(e *encoder) { e.page(names); e.row(fileRow{"no-name", buckets[2], roaring.BitmapOf(1)}) })},
		{"malformed", encode(func(e *encoder) { e.page(names); e.name(1, "zoë"); e.name(1, "zoë") })},
		{"malformed", encode(func(e *encoder) { e.page(bitpage.Page{Lane: bitpage.NameLane("a\nb")}); e.name(1, "a\nb") })},
		{"malformed", encode(func(e *encoder) { e.page(bitpage.Page{Lane: bitpage.NameLane("42")}); e.name(1, "42") })},
		{"malformed", encode(func(e *encoder) {
			e.page(bitpage.SmallBit(1<<28 - 1).Page)
			e.row(fileRow{"past-the-small-ids", buckets[2], roaring.BitmapOf(bitpage.Bits - 1)})
		})},
		{"cannot store", encode(func(e *encoder) { e.page(bitpage.Page{}); e.row(fileRow{"{tag}", buckets[2], roaring.BitmapOf(1)}) })},
	} {
		wantRefusal(t, test.file, test.words)
	}
	noon := buckets[2]
	noon.Start += 12 * 3600
	if _, err := Summarize(bytes.NewReader(encode(func(e *encoder) { e.page(bitpage.Page{}); e.row(fileRow{"a", noon, roaring.New()}) }))); !errors.Is(err, fault.ErrConflict) {
		t.Errorf("a day by other zone rules: %v", err)
	}
	if _, err := Summarize(io.MultiReader(bytes.NewReader(good[:90]), iotest.ErrReader(os.ErrPermission))); !errors.Is(err, os.ErrPermission) {
		t.Errorf("a reader that fails: %v", err)
	}
}

// FuzzDecoder mends the checksums too, or no change would get past them.
func FuzzDecoder(f *testing.F) {
	f.Add(sample())
	f.Fuzz(func(t *testing.T, file []byte) {
		var mended []byte
		for i, part := range frames(file) {
			mended = append(mended, part...)
			if i > 0 {
				end := len(mended) - frameSumBytes
				binary.BigEndian.PutUint64(mended[end:], xxhash.Sum64(mended[:end]))
			}
		}
		for _, file := range [][]byte{file, mended} {
			_, err := describe(file)
			if errors.Is(err, errChanged) || (err != nil && !errors.Is(err, fault.ErrBadRequest) && !errors.Is(err, fault.ErrConflict)) {
				t.Fatal(err)
			}
		}
	})
}
