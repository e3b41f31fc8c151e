package compact

import (
	"cmp"
	"context"
	_ "embed"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	//go:embed lua/store_summary.lua
	storeSummaryLua string

	storeSummaryScript = store.NewGrowingScript(store.ExpiryLua, store.SessionLua, store.SummaryLua, storeSummaryLua)
)

// makeMissing reports whether it has come to all the missing summaries.
func (l *laneSummaries) makeMissing(ctx context.Context) (isDone bool, err error) {
	const mostAtOnce = 16
	// The latest months come first, since most questions are about those.
	bySheets := func(a, b store.Summary) int {
		return cmp.Or(cmp.Compare(b.Days.First, a.Days.First), a.Page.Compare(b.Page),
			cmp.Compare(bitpage.SlotOf(a.Event), bitpage.SlotOf(b.Event)))
	}
	slices.SortFunc(l.missing, bySheets)
	for todo := l.missing; len(todo) > 0; {
		if l.pass.isOutOfTime() {
			return false, nil
		}
		count := 1
		for count < min(len(todo), mostAtOnce) && bySheets(todo[0], todo[count]) == 0 {
			count++
		}
		if err := l.makeTogether(ctx, todo[:count]); err != nil {
			return false, err
		}
		todo = todo[count:]
	}
	return true, nil
}

// makeTogether makes some summaries that have the same days and the same sheets, and reads each sheet once.
func (l *laneSummaries) makeTogether(ctx context.Context, summaries []store.Summary) error {
	drafts, err := l.readDays(ctx, summaries)
	if err != nil {
		return err
	}
	var calls []redisrun.Call
	for _, summary := range summaries {
		draft := drafts[summary.Event]
		if draft.isDamaged {
			continue // a bad key is for the queries that need it to report, and the next day's check tries again
		}
		call := l.session.Call(storeSummaryScript, []string{l.store.Keys.Summaries(l.lane)})
		l.store.AppendSummary(&call, summary)
		call.Args = append(call.Args, strings.Join(draft.headers, ""), draft.value(), l.pass.ttl(summary))
		calls = append(calls, call)
	}
	results, err := l.session.Run(ctx, calls...)
	for _, result := range results {
		var isStored bool
		err = cmp.Or(err, result.Scan(&isStored))
		l.hasLeftSome = l.hasLeftSome || !isStored
	}
	return err
}

// readDays returns a draft for the event of each summary.
func (l *laneSummaries) readDays(ctx context.Context, summaries []store.Summary) (map[string]*summaryDraft, error) {
	days := summaries[0].Days
	drafts := map[string]*summaryDraft{}
	for _, summary := range summaries {
		drafts[summary.Event] = &summaryDraft{firstDay: days.First, headers: make([]string, 2*days.Len()), users: roaring.New()}
	}
	var pages []*store.StoredPage
	for date := days.First; date <= days.Last; date++ {
		pages = append(pages, store.NewStoredPage(summaries[0].Day(date, true), store.Want{}))
		for _, summary := range summaries {
			pages = append(pages, store.NewStoredPage(summary.Day(date, false), store.WantToAdd()))
		}
	}
	err := l.store.FetchEach(ctx, pages, func(fetched []*store.StoredPage) error {
		for _, page := range fetched {
			if redisrun.StopsWork(page.Err) {
				return page.Err
			}
			for event, draft := range drafts {
				if page.Ref.Sheet || page.Ref.Event == event {
					draft.add(page, event)
				}
			}
		}
		for _, draft := range drafts {
			draft.join() // so that only one round trip's pages are held
		}
		return nil
	})
	return drafts, err
}

// summaryDraft is a summary whose days are being read.
type summaryDraft struct {
	firstDay calendar.Date
	// headers is those of each day's packed key and sheet.
	headers []string
	users   *roaring.Bitmap
	// unjoined is the users who are not in users yet.
	unjoined bitpage.Parts
	// dayBytes is what the event's users take in the days' keys.
	dayBytes  int
	isDamaged bool
}

func (d *summaryDraft) add(page *store.StoredPage, event string) {
	if page.Err != nil {
		d.isDamaged = true
		return
	}
	index := 2 * int(page.Ref.Bucket.Date-d.firstDay)
	if page.Ref.Sheet {
		d.headers[index+1] = page.Header()
		users := page.Copy().Sheet.Users(event)
		d.unjoined = append(d.unjoined, users.Bitmap())
		d.dayBytes += len(users)
		return
	}
	d.headers[index] = page.Header()
	if users := page.Copy().Parts[0]; users != nil { // the packed key's, since no plain key was asked for
		d.unjoined = append(d.unjoined, users)
		d.dayBytes += int(users.GetSerializedSizeInBytes())
	}
}

func (d *summaryDraft) join() {
	d.users = bitpage.Union(append(d.unjoined, d.users))
	d.unjoined = nil
}

// value returns nil if the summary would save too little, as where few of a day's users come on another.
func (d *summaryDraft) value() []byte {
	const keyBytes = 256 // for its key, its TTL and its place in the list
	value := bitpage.EncodePacked(d.users)
	if (len(value)+keyBytes)*store.SummarySaving > d.dayBytes {
		return nil
	}
	return value
}
