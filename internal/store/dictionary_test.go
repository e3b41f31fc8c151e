package store_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// neighbours returns names that share a partition, and so a page.
func neighbours(count int) (names []string) {
	for i := 0; len(names) < count; i++ {
		if name := fmt.Sprint("user-", i); bitpage.NameLane(name) == bitpage.PartitionLane(0) {
			names = append(names, name)
		}
	}
	return names
}

func TestOrdinalsLeadBackToTheirNames(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, r *rig.Actor) {
		names := neighbours(70) // more than two blocks, and the second flush starts within one
		rig.Write(t, r.Store, rig.Marks("active", rig.Noon, names[:40]...))
		rig.Write(t, r.Store, rig.Marks("active", rig.Noon, names[30:]...))

		dictionary, bits, err := r.Store.LookUp(t.Context(), append([]string{"stranger"}, names...))
		if err != nil || len(bits) != len(names) || dictionary.Size() != len(names) {
			t.Fatalf("%d of %d names were found: %v", len(bits), dictionary.Size(), err)
		}
		offsets, want := make([]uint32, len(names)), make([]string, len(names))
		for i, name := range names {
			offsets[i], want[bits[name].Offset] = uint32(i), name
		}
		if got, err := r.Store.Names(t.Context(), &dictionary, bits[names[0]].Page, offsets); err != nil || !slices.Equal(got, want) {
			t.Errorf("names = %q, %v, want %q", got, err, want)
		}
	})
}

func TestADictionaryMasksTheNamesThatCameAfterIt(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, r *rig.Actor) {
		names := neighbours(3)
		rig.Write(t, r.Store, rig.Marks("active", rig.Noon, names[:2]...))
		before, _, err := r.Store.LookUp(t.Context(), nil)
		testkit.Must(t, err)
		rig.Write(t, r.Store, rig.Marks("active", rig.Noon, names[2]))
		after, bits, err := r.Store.LookUp(t.Context(), names, before)
		testkit.Must(t, err)

		page, all := bits[names[2]].Page, roaring.BitmapOf(0, 1, 2)
		if early, late := before.Mask(page, all), after.Mask(page, all); !early.Equals(roaring.BitmapOf(0, 1)) || !late.Equals(all) {
			t.Errorf("the dictionaries know %v and %v, want {0,1} and {0,1,2}", early, late)
		}
	})
}

func TestAnOrdinalThatChangedHandsIsStale(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, r *rig.Actor) {
		names := neighbours(2)
		rig.Write(t, r.Store, rig.Marks("active", rig.Noon, names[0]))
		dictionary, bits, err := r.Store.LookUp(t.Context(), names[:1])
		testkit.Must(t, err)
		r.Server.Do("FLUSHALL")
		rig.Write(t, r.Store, rig.Marks("active", rig.Noon, names[1]))

		if got, err := r.Store.Names(t.Context(), &dictionary, bits[names[0]].Page, []uint32{0}); redisrun.CauseOf(err) != redisrun.Stale {
			t.Errorf("Names = %q, %v, want it stale", got, err)
		}
		if _, _, err := r.Store.LookUp(t.Context(), nil, dictionary); redisrun.CauseOf(err) != redisrun.Stale {
			t.Errorf("LookUp = %v, want it stale", err)
		}
	})
}
