package webtest

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gin-gonic/gin"
)

// stalls has the next request to a route send some text, if any, and then nothing for as long as its client waits.
type stalls struct{ textByRoute sync.Map }

func (s *stalls) next(route, text string) { s.textByRoute.Store("/admin/activity/"+route, text) }

func (s *stalls) handle(c *gin.Context) {
	text, stalled := s.textByRoute.LoadAndDelete(c.Request.URL.Path)
	if !stalled {
		return
	}
	if text != "" {
		_, _ = c.Writer.WriteString(text.(string))
		c.Writer.Flush()
	}
	<-c.Request.Context().Done()
	c.Abort()
}

const isLive = `getComputedStyle(document.querySelector("#online .content")).opacity === "1" &&
	getComputedStyle(document.querySelector(".pulse")).boxShadow !== "none"`

func TestWhatNeverAnswersIsDimmedAndAskedAgain(t *testing.T) {
	t.Parallel()
	var stall stalls
	a := startApp(t, checkedBy(stall.handle))
	a.direct.mark(`{"ids":[1]}`)
	// The stream's silence takes longest to tell, so the rest happens meanwhile.
	stall.next(streamRoute, "\n\n\nevent: snapshot\ndata: {\"ids\":[\"1\"],\"more\":false}\n\n")
	page := openTab(t, a.site.url)
	page.awaitText("#mau .figure, #feed .message", "1 Nobody has come.*")

	page.run(`new MutationObserver(() => { window.wasDimmed ||= !(` + isLive + `) && document.querySelector("#outage").innerText })
		.observe(document.body, {attributes: true})`)
	stall.next("v1/counts", "")
	page.await("window.wasDimmed", ".*these figures may be out of date.*")
	a.direct.mark(`{"ids":[2]}`)

	stall.next("v1/events", "")
	page.click("#event")
	page.awaitText("#picker [role=option]", "active")
	page.awaitOnline(a.direct, 2)
	page.await(isLive, "true")

	stall.next("v1/segment", `{"ids":["1"`)
	page.click("#dau .figure")
	page.closeList(2)
	page.awaitText(feedLines, "joined 2")
}

func TestASlowQueryIsNotGivenUp(t *testing.T) {
	t.Parallel()
	// The first request ends only once it has been repeated, and is the only one that ever does.
	var asked atomic.Int64
	repeated := make(chan struct{})
	a := startApp(t, checkedBy(func(c *gin.Context) {
		if !isFor(c, "v1/segment") {
			return
		}
		switch asked.Add(1) {
		case 1:
			select {
			case <-repeated:
			case <-c.Request.Context().Done():
			}
		case 2:
			close(repeated)
			fallthrough
		default:
			<-c.Request.Context().Done()
		}
	}))
	a.direct.mark(`{"ids":[1,2]}`)
	page := openTab(t, a.site.url)
	page.click("#dau .figure")
	page.closeList(2)
}
