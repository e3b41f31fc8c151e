package spool

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/testkit"
)

// format1 must open in every later release.
const format1 = `rollcall-spool b26919094dbd02df
{"format":1,"prefix":"app","entries":[{"event":"review","minute":1767323040,"begun":"2026-01-02T03:04:05.5Z","backfill":true,"small":"OjAAAAIAAAAAAAAAAQAAABgAAAAaAAAAAABwEQ==","names":["007","用户"]}]}`

func sample(ids ...string) []buffer.Entry {
	begun := time.Date(2026, 1, 2, 3, 4, 5, 5e8, time.UTC)
	return []buffer.Entry{{Event: "review", Minute: 1767323040, Users: ident.UsersOf(ids...), Begun: begun, Backfill: true}}
}

func open(t *testing.T, dir string) (*Spool, Found) {
	t.Helper()
	s, found, err := Open(dir, "app")
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, s.Close()) })
	return s, found
}

func smallIDs(found Found) []uint32 {
	var ids []uint32
	for _, entry := range found.Entries {
		ids = append(ids, entry.Users.Small.ToArray()...)
	}
	return ids
}

func sealed(body string) []byte { return slices.Concat(firstLine([]byte(body)), []byte("\n"+body)) }

func TestFormat1IsPinned(t *testing.T) {
	want := sample("0", "70000", "007", "用户")
	if file, err := encode("app", want); err != nil || string(file) != format1 {
		t.Errorf("encoded as %s, %v", file, err)
	}
	entries, err := decode("app", []byte(format1))
	testkit.Must(t, err)
	if users := entries[0].Users; entries[0].With(nil) != want[0].With(nil) || users.Len() != 4 || users.Without(want[0].Users).Len() != 0 {
		t.Errorf("decoded as %+v", entries)
	}
}

func TestOnlyAFileWithMarksForADateHasFormat2(t *testing.T) {
	const body = `{"format":2,"prefix":"app","entries":[{"event":"review","minute":1767312000,"dated":true,` +
		`"begun":"2026-01-02T03:04:05.5Z","backfill":true,"small":"OjAAAAAAAAA=","names":["ann"]}]}`
	want := sample("ann")
	want[0].Minute, want[0].Dated = 1767312000, true
	if file, err := encode("app", want); err != nil || string(file) != string(sealed(body)) {
		t.Errorf("encoded as %s, %v", file, err)
	}
	entries, err := decode("app", sealed(body))
	testkit.Must(t, err)
	if entries[0].With(nil) != want[0].With(nil) || entries[0].Date() != 20260102 || !entries[0].Users.Has("ann") {
		t.Errorf("decoded as %+v", entries)
	}
	if _, err := decode("app", sealed(strings.Replace(body, "1767312000", "1767312060", 1))); err == nil {
		t.Error("a date that is no midnight has passed")
	}
}

func TestEveryFlippedByteAndEveryCutIsDamage(t *testing.T) {
	for i := range len(format1) {
		flipped := []byte(format1)
		flipped[i] ^= 1
		for _, file := range [][]byte{flipped, []byte(format1[:i])} {
			if _, err := decode("app", file); err == nil || errors.Is(err, fault.ErrConflict) {
				t.Fatalf("%q gave %v", file, err)
			}
		}
	}
}

func TestADamagedFileIsSetAsideAndTheOthersAreRead(t *testing.T) {
	dir := t.TempDir()
	s, _ := open(t, dir)
	for _, id := range []string{"1", "2", "3"} {
		testkit.Must(t, s.Append(sample(id)))
	}
	damaged := s.folder.files[1].path
	testkit.Must(t, s.Close())
	testkit.Must(t, os.Truncate(damaged, 40))
	testkit.Must(t, os.WriteFile(filepath.Join(dir, ".000000000003.spool123"), []byte("half"), 0o600))

	s, found := open(t, dir)
	if ids := smallIDs(found); !slices.Equal(ids, []uint32{1, 3}) || len(found.Damaged) != 1 || !strings.Contains(found.Damaged[0].Error(), filepath.Base(damaged)) {
		t.Errorf("found %v and %v", ids, found.Damaged)
	}
	testkit.Must(t, s.Rewrite(nil))
	if left, _ := filepath.Glob(filepath.Join(dir, "*spool*")); !slices.Equal(left, []string{damaged + ".damaged"}) {
		t.Errorf("left in the folder: %v", left)
	}
}

func TestAFolderBelongsToOneProcess(t *testing.T) {
	dir := t.TempDir()
	first, _ := open(t, dir)
	if _, _, err := Open(dir, "app"); !errors.Is(err, fault.ErrConflict) {
		t.Errorf("a second Open gave %v", err)
	}
	testkit.Must(t, first.Close())
	open(t, dir)
	if err := first.Rewrite(nil); err == nil {
		t.Error("a closed spool still changes the folder")
	}
}

func TestSoundFilesThatAreNotOursAreLeftAlone(t *testing.T) {
	for word, body := range map[string]string{
		"format 3": `{"format":3,"entries":"elsewhere"}`,
		`"other"`:  `{"format":1,"prefix":"other"}`,
	} {
		path := filepath.Join(t.TempDir(), "000000000000.spool")
		testkit.Must(t, os.WriteFile(path, sealed(body), 0o600))
		if _, _, err := Open(filepath.Dir(path), "app"); !errors.Is(err, fault.ErrConflict) || !strings.Contains(err.Error(), word) {
			t.Errorf("%s gave %v", body, err)
		}
		_, err := os.Stat(path)
		testkit.Must(t, err)
	}
}

func FuzzFile(f *testing.F) {
	_, body, _ := strings.Cut(format1, "\n")
	f.Add(body, []byte{})
	f.Add(strings.Replace(body, "007", "7", 1), []byte{0x3b, 0x30, 0, 0, 1})
	f.Add(`{"format":1,"prefix":"app","entries":[{"event":"e","minute":60,"small":"OjAAAP////8="}]}`, []byte{0x3a, 0x30, 0, 0, 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, body string, small []byte) {
		if users, err := (storedEntry{Small: small}).users(); err == nil && users.Len() != len(users.Small.ToArray()) {
			t.Fatalf("an unsound bitmap passed: %x", small)
		}
		entries, err := decode("app", sealed(body))
		if err != nil {
			return
		}
		file, err := encode("app", entries)
		if err != nil {
			return // a time that JSON cannot spell in UTC
		}
		entries, err = decode("app", file)
		testkit.Must(t, err)
		if again, _ := encode("app", entries); !bytes.Equal(file, again) {
			t.Fatalf("%s came back as %s", file, again)
		}
	})
}
