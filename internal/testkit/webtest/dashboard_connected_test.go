package webtest

import (
	"testing"

	"github.com/rollcall/rollcall/internal/testkit"
)

func TestDashboardShowsWhoIsConnectedAndTheBusiestOfAPattern(t *testing.T) {
	a := startApp(t, appSetup{})
	a.direct.mark(`[{"ids":[1,2,3,4]},{"ids":[3],"event":"staff"},{"ids":[9],"event":"room:quiet"}]`)
	page := openTab(t, a.site.url)
	page.awaitText("#who .id, #connected", "1 2 3 4")

	room := testkit.Get(a.agg.Event("room:1"))(t)
	defer room.Connect(1)()
	defer room.Connect(3)()
	defer testkit.Get(a.agg.Event("call"))(t).Connect(2)()
	page.awaitText("#connected :is(h2, .id)", "Connected 3 users, to any event 1 2 3")

	page.submit("#event", "room:*")
	page.awaitText("#connected :is(h2, .id)", "Connected 2 users 1 3")
	page.awaitText("#busiest :is(small, li)", "2 with users since ..:.. room:1 2 room:quiet 1")
	page.submit("#except", "staff")
	page.awaitText("#connected .id", "1")
	page.click("#connected .rest")
	page.awaitText("#people :is(h2, .conditions, .id)", `1 user In room:\* with an open connection Not in staff at any time that is kept 1`)
	folder := t.TempDir()
	page.saveDownloadsIn(folder)
	page.click("#download")
	awaitDownload(t, folder, "1\n")

	page.click("#people .id")
	page.awaitText("#lookup output", "1 was last seen in room:1 .* Connected now. They pass the filters.")
	page.submit("#user", "9")
	page.awaitText("#lookup output", "9 was last seen in room:quiet .* Not connected. They pass the filters.")
	page.expectQuietConsole()
}
