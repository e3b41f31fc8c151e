package store_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestAPagesKeysNameItsLaneBucketAndEvent(t *testing.T) {
	keys := rig.NewActor(t, redistest.Mini(t)).Store.Keys
	// Already 9 March in this zone: days go by the zone, and finer buckets by UTC.
	days := calendar.Calendar{Zone: time.FixedZone("", 8*3600)}
	buckets := days.Buckets(time.Date(2026, 3, 8, 17, 5, 0, 0, time.UTC).Unix())
	for tier, name := range []string{"m20260308T1705:17:a:b", "h20260308T1700:17:a:b", "d20260309:17:a:b"} {
		at := store.Ref{Event: "a:b", Page: bitpage.SmallBit(17 * bitpage.Bits).Page, Bucket: buckets[tier]}.Location()
		if plain, packed := keys.Plain(at), keys.Packed(at); plain != "app:{i1}:plain:"+name || packed != "app:{i1}:packed:"+name {
			t.Errorf("keys = %q and %q, want them in lane i1 and ending in %q", plain, packed, name)
		}
	}
}

func TestASheetsLocationSpellsNoKeyOfAnEventNamedLikeItsSlot(t *testing.T) {
	keys, day := rig.NewActor(t, redistest.Mini(t)).Store.Keys, rig.Week.Buckets(rig.Noon.Unix())[calendar.Day]
	sheet := store.Ref{Event: "login", Bucket: day, Sheet: true}.Location()
	page := store.Ref{Event: fmt.Sprint(bitpage.SlotOf("login")), Bucket: day}.Location()
	if keys.Plain(sheet) == keys.Plain(page) || keys.Packed(sheet) == keys.Packed(page) {
		t.Errorf("%+v and %+v share a key", sheet, page)
	}
}

func TestAPrefixCannotMoveTheHashTag(t *testing.T) {
	for prefix, valid := range map[string]bool{
		"app:prod": true, "应用": true, strings.Repeat("p", 128): true,
		"": false, "a{b": false, "a}": false, "a\n": false, "\xff": false, strings.Repeat("p", 129): false,
	} {
		if err := store.CheckPrefix(prefix); (err == nil) != valid || (!valid && !errors.Is(err, fault.ErrBadRequest)) {
			t.Errorf("CheckPrefix(%q) = %v, want valid = %t", prefix, err, valid)
		}
	}
}

func TestABadKeyNamesTheCureForItsKind(t *testing.T) {
	r := rig.NewActor(t, redistest.Mini(t))
	for key, cure := range map[string]string{
		r.Store.Keys.Registry("review"):                   "rollcall rebuilds it",
		r.Store.Keys.Packed(store.Location{Name: "page"}): "warn data_lost",
		r.Store.Keys.EraseLog(0):                          "erase the same users again",
		r.Store.Keys.Meta():                               "--zone and --keep",
		r.Store.Keys.Ordinals(bitpage.PartitionLane(3)):   "rollcall rebuilds it",
		r.Store.Keys.Names(bitpage.PartitionLane(3)):      "the same {n3}, never alone",
		r.Store.Keys.PlainIndex(bitpage.PartitionLane(3)): "delete it, and keep other programs out",
	} {
		if text := r.Store.Redis.BadKey(key, errors.New("spoilt")).Error(); !strings.Contains(text, key) || !strings.Contains(text, cure) {
			t.Errorf("error = %q, want %q and %q in it", text, key, cure)
		}
	}
}
