package compact

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"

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

	summaryNewsScript = store.NewScript(store.JournalLua, store.OwnErasesLua, summaryNewsLua)
)

// nowhere is a position that no journal has.
var nowhere = journal.Position{Offset: -1}

// summarySettings is whatever calls for a check of all a lane's summaries when it changes, by how soon.
type summarySettings struct {
	// urgent is the latest erase version that may have left a user in a summary. The next pass checks, however long it takes.
	urgent string
	// prompt is the days that summaries stand for, and the retention. The next pass that has time checks.
	prompt string
	// paced is what can only leave summaries missing or unused, and may change all the time.
	paced string
}

func (s summarySettings) String() string { return s.urgent + "," + s.prompt + "," + s.paced }

func parseSummarySettings(text string) (s summarySettings) {
	s.urgent, text, _ = strings.Cut(text, ",")
	s.prompt, s.paced, _ = strings.Cut(text, ",")
	return s
}

// summaryCheck is how far a lane's summaries have been checked.
type summaryCheck struct {
	settings summarySettings
	to       journal.Position
	// allAt is Redis's time when all of them were last checked.
	allAt int64
}

// summaryState is a lane as a pass finds it.
type summaryState struct {
	head         journal.Position
	folded       int64
	eraseVersion string
	// otherVersion is as in store/lua/own_erases.lua.
	otherVersion string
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
	lanes := slices.Collect(among.All())
	calls := make([]redisrun.Call, len(lanes))
	for i, lane := range lanes {
		calls[i] = p.newsCall(lane)
	}
	for i, result := range p.store.Redis.Run(ctx, calls...) {
		l := &laneSummaries{pass: p, store: p.store, lane: lanes[i]}
		s := &l.state
		var settings string
		err := result.Scan(&s.head.Offset, &s.head.Tag, &s.folded, &s.eraseVersion, &s.otherVersion, &s.isRemoving,
			&s.summaries, &s.redisTime, &settings, &s.checked.to.Offset, &s.checked.to.Tag, &s.checked.allAt)
		worst = redisrun.Worst(worst, err)
		s.checked.settings = parseSummarySettings(settings)
		p.summaries += s.summaries
		if !p.isInBackground {
			s.checked = summaryCheck{}
		}
		if err == nil && (s.checked.settings != l.settings() || s.checked.to != s.head) {
			l.openSession()
			found = append(found, l)
		}
	}
	return found, worst
}

func (l *laneSummaries) settings() summarySettings {
	var days calendar.Days
	if months := l.pass.months; len(months) > 0 {
		days = calendar.Days{First: months[0].First, Last: months[len(months)-1].Last}
	}
	return summarySettings{
		urgent: l.state.otherVersion,
		prompt: fmt.Sprint(days.First, days.Last, l.pass.policy.KeepRevision),
		paced:  fmt.Sprint(l.pass.hasRoom, " ", l.state.eraseVersion),
	}
}

// isPacedCheckDue holds the checks that can wait to one rate for the namespace. During a removal they could make nothing.
func (l *laneSummaries) isPacedCheckDue() bool {
	const checksPerSecond = 50 // about 0.5% of Redis's time
	state := &l.state
	age := max(state.redisTime-state.checked.allAt, state.checked.allAt-state.redisTime)
	return !state.isRemoving && age >= l.pass.summaries/checksPerSecond
}

// readNews reads the journal from where the summaries were checked to. If that does not tell all, it reads the records
// past the fold mark, whose users have yet to change their sheets.
func (l *laneSummaries) readNews(ctx context.Context) (summaryNews, error) {
	state := &l.state
	if was, now := state.checked.settings, l.settings(); was.urgent == now.urgent && was.prompt == now.prompt {
		isDue := l.isPacedCheckDue()
		if was.paced == now.paced || !isDue {
			news, isWhole, err := l.readJournal(ctx, state.checked.to)
			if isWhole || err != nil {
				return news, err
			}
		}
		if !isDue {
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
