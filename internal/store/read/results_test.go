package read_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

var yesterday = rig.Noon.AddDate(0, 0, -1)

// asking is a reader that asks for one page of the default event, yesterday and today.
type asking struct {
	*reading
	page bitpage.Page
}

func eachAsking(t *testing.T, test func(*testing.T, *asking)) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		test(t, &asking{reading: open(t, server)})
	})
}

func (r *asking) begin() *read.Query {
	r.t.Helper()
	query, _ := rig.BeginQuery(r.t, r.Reader, "active")
	return query
}

func twoDays() []store.Source {
	days := rig.Week.Run(calendar.Day, calendar.Span{Start: yesterday.Unix(), End: rig.Noon.Unix()})
	return []store.Source{{Event: "active", Cover: calendar.Cover{Span: calendar.Span{Start: days[0].Start, End: days[1].End}, Buckets: days}}}
}

func (r *asking) read(query *read.Query) (users []uint32) {
	r.t.Helper()
	testkit.Must(r.t, query.Read(r.t.Context(), read.Plan{
		Sources: twoDays(), Pages: []bitpage.Page{r.page},
		Visit: func(_ bitpage.Page, _ int, parts bitpage.Parts) error {
			users = bitpage.Union(parts).ToArray()
			return nil
		},
	}))
	return users
}

// result returns the page's users as a query would: cached, or else read and kept.
func (r *asking) result(query *read.Query) (users []uint32, cached bool) {
	r.t.Helper()
	nonePending := func(bitpage.Page) read.Conditions { return read.Conditions{} }
	results, err := read.OpenResults[[]uint32](r.t.Context(), query, "users", twoDays(), []bitpage.Page{r.page}, nonePending)
	testkit.Must(r.t, err)
	defer results.Close()
	users, cached = results.Get(r.page)
	if !cached {
		users = r.read(query)
		results.Put(r.page, users, 4*len(users))
	}
	return users, cached
}

func (r *asking) wantResult(query *read.Query, wantCached bool, want ...uint32) {
	r.t.Helper()
	if got, cached := r.result(query); cached != wantCached || !slices.Equal(got, want) {
		r.t.Errorf("got %v (cached: %t), want %v (%t)", got, cached, want, wantCached)
	}
}

func TestAResultIsCachedUntilItsUsersChange(t *testing.T) {
	eachAsking(t, func(t *testing.T, r *asking) {
		rig.Write(t, r.Store, rig.Marks("active", yesterday, "1"))
		r.wantResult(r.begin(), false, 1)
		r.wantResult(r.begin(), true, 1)
		rig.Write(t, r.Store, rig.Marks("active", yesterday, "2"))
		r.wantResult(r.begin(), false, 1, 2)
	})
}

func TestAResultIsNotCachedWhileOneOfItsUsersIsBeingErased(t *testing.T) {
	eachAsking(t, func(t *testing.T, r *asking) {
		rig.Write(t, r.Store, rig.Marks("active", yesterday, "1", "2"))
		r.wantResult(r.begin(), false, 1, 2)
		r.Server.Do("HSET", r.Store.Keys.State(0), "erased", 1)
		r.Server.Do("SADD", r.Store.Keys.Erasing(0), 1)
		r.wantResult(r.begin(), false, 2)
	})
}

func TestViewsThatKnowDifferentNamesShareNoResult(t *testing.T) {
	eachAsking(t, func(t *testing.T, r *asking) {
		r.page.Lane = bitpage.LaneOf("ada")
		neighbour := "alan"
		for i := 0; bitpage.LaneOf(neighbour) != r.page.Lane; i++ {
			neighbour = fmt.Sprint("user", i)
		}
		rig.Write(t, r.Store, rig.Marks("active", rig.Noon, "ada"))
		early := r.begin()
		alsoEarly := r.begin()
		rig.Write(t, r.Store, rig.Marks("active", rig.Noon, neighbour))
		r.wantResult(early, false, 0)
		r.wantResult(r.begin(), false, 0, 1)
		r.wantResult(alsoEarly, false, 0)
	})
}

func TestARegistryThatGrowsBeforeAResultIsOpenedLeavesNoLowResult(t *testing.T) {
	// User 1 gets a plain key, and the others are too high for that, so they go into sheets.
	const late, inAnotherPage = 70_000, bitpage.Bits + 70_000
	for growth, sheetsBefore := range map[string]buffer.Entry{
		"a day":              rig.Marks("active", yesterday, fmt.Sprint(inAnotherPage)),
		"a page with sheets": rig.Marks("active", rig.Noon, fmt.Sprint(inAnotherPage)),
	} {
		for kind, usersOf := range map[string]func(*asking, *read.Query) []uint32{
			"read": (*asking).read,
			"cached": func(r *asking, query *read.Query) []uint32 {
				users, _ := r.result(query)
				return users
			},
		} {
			t.Run(growth+"/"+kind, func(t *testing.T) {
				eachAsking(t, func(t *testing.T, r *asking) {
					rig.Write(t, r.Store, rig.Marks("active", rig.Noon, "1"), sheetsBefore)
					if growth == "a day" { // so that the list of pages stays as it is
						rig.Write(t, r.Store, rig.Marks("other", rig.Noon, "2"))
					}
					early := r.begin()
					rig.Write(t, r.Store, rig.Marks("active", rig.Noon, fmt.Sprint(late)))
					if got := usersOf(r, early); !slices.Equal(got, []uint32{1}) {
						t.Fatalf("the early query has %v, want it to know of user 1 alone", got)
					}
					if got, want := usersOf(r, r.begin()), []uint32{1, late}; !slices.Equal(got, want) {
						t.Errorf("a later query has %v, want %v", got, want)
					}
				})
			})
		}
	}
}

func TestAPageThatIsRegisteredBeforeAResultIsOpenedLeavesNoEmptyResult(t *testing.T) {
	eachAsking(t, func(t *testing.T, r *asking) {
		rig.Write(t, r.Store, rig.Marks("active", yesterday.AddDate(0, 0, -1), "1"))
		early := r.begin()
		rig.Write(t, r.Store, rig.Marks("active", yesterday, "2"))
		r.begin() // which takes the cache past that write
		r.wantResult(early, false)
		r.wantResult(r.begin(), false, 2)
	})
}
