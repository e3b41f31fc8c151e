package bitpage

import (
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
)

func TestAPlainPageCountsFromTheHighestBitAsRedisDoes(t *testing.T) {
	const value = "\x80\x40\x00\x00\x00\x00\x00\x01\x20"
	users := roaring.BitmapOf(0, 9, 63, 66)
	if got := string(EncodePlain(users, len(value))); got != value {
		t.Errorf("encoded as %x, want %x", got, value)
	}
	if got, err := DecodePlain(value); err != nil || !got.Equals(users) {
		t.Errorf("decoded as %v, %v, want %v", got, err, users)
	}
}

func TestAddingToAPackedPageGivesAValueOnlyIfSomebodyIsNew(t *testing.T) {
	page, err := DecodePacked(string(Packed{}.Adding(roaring.BitmapOf(1, 2))))
	if err != nil {
		t.Fatal(err)
	}
	if value := page.Adding(roaring.BitmapOf(2)); value != nil {
		t.Errorf("adding a known user gave %x", value)
	}
	grown, err := DecodePacked(string(page.Adding(roaring.BitmapOf(3))))
	if err != nil || !grown.Users.Equals(roaring.BitmapOf(1, 2, 3)) || grown.Header == page.Header || page.Has(3) {
		t.Errorf("got %v, %v from %v, want {1,2,3} under a new header, and the old page unchanged", grown.Users, err, page.Users)
	}
}

func TestValuesThatAreNoPageAreRefused(t *testing.T) {
	sound := string(EncodePacked(roaring.BitmapOf(1)))
	for value, want := range map[string]string{
		"RCP1":               "not a packed page",
		"RCP9" + sound[4:]:   "not a packed page",
		sound[:len(sound)-1]: "does not match its hash",
		string(EncodePacked(roaring.BitmapOf(Bits))): "past the end",
	} {
		if _, err := DecodePacked(value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("DecodePacked(%q) = %v, want %q", value, err, want)
		}
	}
	if _, err := DecodePlain(strings.Repeat("\x00", PlainBytes+1)); err == nil {
		t.Error("a plain value longer than a page was decoded")
	}
}
