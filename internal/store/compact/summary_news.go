package compact

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

// Checking a summary takes about 90 commands, which is too much for all of them at every pass. So a lane's list says how
// far they have been checked, and a pass reads the journal from there. Every release logs its back-fills in that.

var (
	//go:embed lua/summary_news.lua
	summaryNewsLua string

	summaryNewsScript = store.NewScript(store.JournalLua, summaryNewsLua)
)

// nowhere is a position that no journal has.
var nowhere = journal.Position{Offset: -1}

// summaryCheck is how far a lane's summaries have been checked.
type summaryCheck struct {
	// settings is what they were checked for. See [laneSummaries.settings].
	settings string
	to       journal.Position
	// allAt is Redis's time when all of them were last checked.
	allAt int64
}

// summaryState is a lane as a pass finds it.
type summaryState struct {
	head         journal.Position
	folded       int64
	eraseVersion string
	// isRemoving is set during an erase or a drop.
	isRemoving bool
	summaries  int64
	redisTime  int64
	checked    summaryCheck
}

// summaryNews is the summaries of a lane that may have changed since they were checked.
type summaryNews struct {
	concernsAll bool
	changed     map[changedMonth]bool
	// readTo is where the next pass is to go on in the journal.
	readTo journal.Position
	// isPutOff is set if all would have to be checked again too soon. The rest is then unset.
	isPutOff bool
}

// changedMonth is where a closed day has changed. The events of a slot share their sheets, and so those headers.
type changedMonth struct {
	page  bitpage.Page
	slot  int
	month int
}

func (n summaryNews) isEmpty() bool { return !n.concernsAll && len(n.changed) == 0 }

func (n summaryNews) concerns(summary store.Summary) bool {
	return n.concernsAll || n.changed[changedMonth{summary.Page, int(bitpage.SlotOf(summary.Event)), summary.Days.Month()}]
}

func (p *summaryPass) newsCall(lane bitpage.Lane, args ...any) redisrun.Call {
	keys := p.store.Keys
	laneKeys := []string{keys.State(lane), keys.Journal(lane), keys.Summaries(lane), keys.Erasing(lane), keys.ErasingFrom(lane)}
	return summaryNewsScript.Call(laneKeys, args...)
}

// lanesWithNews returns those of the lanes in which anything has happened since their summaries were checked.
func (p *summaryPass) lanesWithNews(ctx context.Context, among bitpage.LaneSet) (found []*laneSummaries, worst error) {
	const receiptTTL = 10 * time.Minute // far longer than any pause between two steps
	lanes := slices.Collect(among.All())
	calls := make([]redisrun.Call, len(lanes))
	for i, lane := range lanes {
		calls[i] = p.newsCall(lane)
	}
	for i, result := range p.store.Redis.Run(ctx, calls...) {
		l := &laneSummaries{pass: p, store: p.store, lane: lanes[i]}
		s := &l.state
		err := result.Scan(&s.head.Offset, &s.head.Tag, &s.folded, &s.eraseVersion, &s.isRemoving,
			&s.summaries, &s.redisTime, &s.checked.settings, &s.checked.to.Offset, &s.checked.to.Tag, &s.checked.allAt)
		worst = redisrun.Worst(worst, err)
		if !p.isInBackground {
			s.checked = summaryCheck{}
		}
		if err == nil && (s.checked.settings != l.settings() || s.checked.to != s.head) {
			l.session = p.store.NewSession(l.lane, store.NewToken(), receiptTTL)
			found = append(found, l)
		}
	}
	return found, worst
}

// settings sums up whatever calls for a check of all the lane's summaries when it changes: the days that they stand for,
// and what changes days without a record.
func (l *laneSummaries) settings() string {
	var days calendar.Days
	if months := l.pass.months; len(months) > 0 {
		days = calendar.Days{First: months[0].First, Last: months[len(months)-1].Last}
	}
	return fmt.Sprint(days.First, days.Last, l.pass.policy.KeepRevision, l.pass.hasRoom, " ", l.state.eraseVersion)
}

// readNews reads the journal from where the summaries were checked to. If that does not tell all, it reads the records
// past the fold mark, whose users have yet to change their sheets.
func (l *laneSummaries) readNews(ctx context.Context) (summaryNews, error) {
	// Without news, checking all takes a lane's summaries at this rate, which is about 0.5% of Redis's time.
	const checksPerSecond = 50
	state := &l.state
	if state.checked.settings == l.settings() {
		news, isWhole, err := l.readJournal(ctx, state.checked.to)
		if isWhole || err != nil {
			return news, err
		}
		age := max(state.redisTime-state.checked.allAt, state.checked.allAt-state.redisTime)
		if age < state.summaries/checksPerSecond {
			return summaryNews{isPutOff: true}, nil
		}
	}
	news, _, err := l.readJournal(ctx, journal.Position{Offset: state.folded})
	news.concernsAll = true
	return news, err
}

// readJournal reads from a position to the head, and reports whether those records tell of every change.
// It stops short if they do not, unless it has started at the fold mark.
func (l *laneSummaries) readJournal(ctx context.Context, at journal.Position) (news summaryNews, isWhole bool, err error) {
	head := l.state.head
	isFromFoldMark := at.Offset == l.state.folded
	news = summaryNews{changed: map[changedMonth]bool{}, readTo: head}
	isWhole = at != nowhere
	for at.Offset < head.Offset && (isWhole || isFromFoldMark) {
		call := l.pass.newsCall(l.lane, at.Offset, min(head.Offset-at.Offset, redisrun.ScriptBytes))
		var texts []string
		if err := l.store.Redis.RunOne(ctx, call, &texts); err != nil || len(texts) == 0 {
			return news, false, err
		}
		for _, text := range texts {
			record, err := journal.Parse(l.lane, text)
			if err != nil {
				return news, false, nil //nolint:nilerr // a damaged record is for the folds and queries that need it to report
			}
			isWhole = isWhole && record.From == at && !record.Unlisted
			l.noteRecord(&news, record)
			at = record.To
		}
	}
	return news, isWhole && at == head, nil
}

func (l *laneSummaries) noteRecord(news *summaryNews, record journal.Record) {
	months, cal := l.pass.months, l.pass.policy.Calendar
	if len(months) == 0 {
		return
	}
	closedUntil := cal.EndOf(months[len(months)-1].Last)
	for _, change := range record.Changes {
		if change.Minute >= closedUntil || !change.Tiers.Has(calendar.Day) {
			continue
		}
		day := cal.Buckets(change.Minute)[calendar.Day].Date
		news.changed[changedMonth{change.Page, int(bitpage.SlotOf(change.Event)), calendar.Days{First: day}.Month()}] = true
		// The sheet changes only when the record is folded, so each pass reads the record again until then.
		if change.Unfolded && record.To.Offset > l.state.folded && record.From.Offset < news.readTo.Offset {
			news.readTo = record.From
		}
	}
}
