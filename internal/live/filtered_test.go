package live

import (
	"slices"
	"testing"

	"github.com/rollcall/rollcall/internal/query"
)

func withoutStaff(t *testing.T) query.FilteredTerm {
	t.Helper()
	filter, err := query.Filter{}.With(nil, []string{"staff"})
	if err != nil {
		t.Fatal(err)
	}
	return query.FilteredTerm{Term: online.Term, Filter: filter}
}

func TestAFilteredViewChecksOnlyTheUsersWhoAreNewOrRegrouped(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		engine.has(numbered(0, 100)...)
		view := load(hub, withoutStaff(t))
		engine.set(func() {
			engine.users = numbered(1, 100)
			engine.staff, engine.regrouped = []string{"7", "offline"}, []string{"7", "offline"}
			engine.checked = nil
		})
		pass(3 * interval)

		if count, err := view.Count(); count.Users != 99 || err != nil {
			t.Errorf("the view has %d users and the error %v, want 99", count.Users, err)
		}
		engine.set(func() {
			if want := []string{"100", "7"}; !slices.Equal(engine.checked, want) {
				t.Errorf("%v were checked, want %v", engine.checked, want)
			}
		})
	})
}

func TestNobodyJoinsAFilteredViewWhileItsGroupsCannotBeRead(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		engine.has("ann", "bob")
		view, release := hub.Open(withoutStaff(t))
		pass(0)
		want := func(wantErr error, ids ...string) {
			t.Helper()
			wantError(t, errorOf(view), wantErr)
			for _, id := range []string{"ann", "bob", "cy", "staff"} {
				if has, _ := view.Has(id); has != slices.Contains(ids, id) {
					t.Errorf("the view has %s: %t, want only %v", id, has, ids)
				}
			}
		}

		engine.set(func() {
			engine.users, engine.staff = []string{"ann", "cy", "staff"}, []string{"staff"}
			engine.groupsErr = errDown
		})
		pass(2 * interval)
		want(errDown, "ann", "bob")
		engine.set(func() { engine.groupsErr = nil })
		pass(interval)
		want(nil, "ann", "cy")

		release()
		if len(hub.views) != 0 || len(hub.checkers) != 0 || hub.room() != MaxUsers {
			t.Errorf("%d views, %d checkers and %d users are left", len(hub.views), len(hub.checkers), MaxUsers-hub.room())
		}
	})
}
