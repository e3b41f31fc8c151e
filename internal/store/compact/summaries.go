package compact

import (
	"context"
	_ "embed"
	"errors"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// This file keeps the month summaries in step with their days. summary_news.go finds out which of them to check, and
// summary_make.go makes those that are missing.

var (
	//go:embed lua/check_summaries.lua
	checkSummariesLua string

	checkSummariesScript = store.NewScript(store.ExpiryLua, store.SessionLua, store.SummaryLua, checkSummariesLua)
)

// Summarize checks all summaries, deletes those that no longer match their days, and makes those that are missing.
// It leaves out a month while any of its days has yet to be packed.
func (c *Compactor) Summarize(ctx context.Context) error {
	found, err := c.store.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	return (&summaryPass{store: c.store, now: c.store.Now()}).run(ctx, found)
}

// SummarizeInTurn is Summarize for the background. It does nothing if another process has just had its turn, checks only
// what may have changed, and leaves to later turns what would hold up the other tasks or keep Redis busy.
//
// It goes by Redis's clock, so that processes do not undo each other's work. One whose own clock gives other days leaves
// the turn to the rest, since it would delete the summaries that its own queries use.
func (c *Compactor) SummarizeInTurn(ctx context.Context) error {
	return c.SummarizeInTurnAt(ctx, time.Time{})
}

// SummarizeInTurnAt takes now for Redis's time unless it is zero. That is for tests, which cannot set a server's clock.
func (c *Compactor) SummarizeInTurnAt(ctx context.Context, now time.Time) error {
	found, err := c.store.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	if now.IsZero() {
		now = found.RedisTime
	}
	if cal := found.Policy.Calendar; !slices.Equal(cal.ClosedMonths(now), cal.ClosedMonths(c.store.Now())) {
		return nil
	}
	err = c.store.TakeLease(ctx, store.SummaryLease)
	if errors.Is(err, store.ErrNotYet) {
		return nil
	}
	if err != nil {
		return err
	}
	return (&summaryPass{store: c.store, now: now, isInBackground: true}).run(ctx, found)
}

// summaryPass is one look at the summaries of all lanes.
type summaryPass struct {
	store          *store.Store
	now            time.Time
	isInBackground bool

	policy store.KeepPolicy
	months []calendar.Days
	// hasRoom is unset while Redis needs its memory for marks.
	hasRoom bool
	// inventory is nil until a lane needs it.
	inventory *store.Inventory
	// summaries is about how many all lanes have.
	summaries int64
	// stopAt is when the checking, and then the making, has had its time. It is zero if there is no limit.
	stopAt time.Time
}

// startTimeLimit keeps a pass in the background from holding up the other tasks.
func (p *summaryPass) startTimeLimit() {
	const limit = 5 * time.Second
	if p.isInBackground {
		p.stopAt = time.Now().Add(limit)
	}
}

func (p *summaryPass) isOutOfTime() bool { return !p.stopAt.IsZero() && time.Now().After(p.stopAt) }

func (p *summaryPass) run(ctx context.Context, found store.Metadata) error {
	p.policy = found.Policy
	p.months = found.Policy.Calendar.ClosedMonths(p.now)
	p.hasRoom = !p.store.IsShortOfMemory()

	// Every lane is checked before anything is made, since a stale summary may hold a user who has been erased.
	lanes, err := p.lanesWithNews(ctx, found.Meta.UsedLanes())
	var checked []*laneSummaries
	p.startTimeLimit()
	for _, lane := range lanes {
		if p.isOutOfTime() && lane.state.checked.settings.urgent == lane.settings().urgent {
			continue
		}
		checkErr := lane.check(ctx)
		if checkErr == nil {
			checked = append(checked, lane)
		}
		err = redisrun.Worst(err, exceptStale(checkErr))
		if isOutOfReach(p.store, checkErr) {
			return err
		}
	}
	p.startTimeLimit()
	for _, lane := range checked {
		makeErr := lane.finish(ctx)
		if redisrun.IsStale(makeErr) && lane.news.concernsAll {
			makeErr = lane.noteTime(ctx)
		}
		err = redisrun.Worst(err, exceptStale(makeErr))
		if isOutOfReach(p.store, makeErr) {
			break
		}
	}
	return err
}

// exceptStale leaves out the error of an erase or a failover that has come in between. The next pass starts over.
func exceptStale(err error) error {
	if redisrun.IsStale(err) {
		return nil
	}
	return err
}

// ttl is that of the summary's first day. It has one even where days go without, since Redis may well evict it.
func (p *summaryPass) ttl(summary store.Summary) int64 {
	cal := p.policy.Calendar
	firstDay := cal.Buckets(cal.StartOf(summary.Days.First))[calendar.Day]
	return max(1, int64(cal.TTL(firstDay, p.now)/time.Second))
}

// laneSummaries is a pass's work in one lane.
type laneSummaries struct {
	pass    *summaryPass
	store   *store.Store
	lane    bitpage.Lane
	session *store.Session
	state   summaryState

	// check sets these.
	news    summaryNews
	missing []store.Summary
	// hasLeftSome is set if a summary has to be looked at again, though the journal may not say so.
	hasLeftSome bool
}

func (l *laneSummaries) openSession() {
	const receiptTTL = 10 * time.Minute // far longer than any pause between two steps
	l.session = l.store.NewSession(l.lane, store.NewToken(), receiptTTL)
}

// call starts the call of one step of lua/check_summaries.lua.
func (l *laneSummaries) call(step string, args ...any) redisrun.Call {
	return l.session.Call(checkSummariesScript, []string{l.store.Keys.Summaries(l.lane)}, append([]any{step}, args...)...)
}

// check deletes the lane's stale summaries, and finds out which are missing.
func (l *laneSummaries) check(ctx context.Context) (err error) {
	l.news, err = l.readNews(ctx)
	if err != nil || l.news.isEmpty() {
		return err
	}
	if l.pass.inventory == nil {
		// A page that is registered later has a record past the head that this pass goes by.
		l.pass.inventory, err = l.store.Inventory(ctx, "")
		if err != nil {
			return err
		}
	}
	wanted := l.pass.inventory.Summaries(l.lane, l.pass.months)
	if l.news.concernsAll {
		if err := l.deleteAllBut(ctx, wanted); err != nil {
			return err
		}
	}
	return l.checkEach(ctx, slices.DeleteFunc(wanted, func(s store.Summary) bool { return !l.news.concerns(s) }))
}

// deleteAllBut deletes the summaries of months that have expired and of events that have been dropped.
func (l *laneSummaries) deleteAllBut(ctx context.Context, wanted []store.Summary) error {
	var listed []string
	if err := l.session.RunOne(ctx, l.call("listSummaries"), &listed); err != nil {
		return err
	}
	isWanted := make(map[string]bool, len(wanted))
	for _, summary := range wanted {
		isWanted[summary.Name()] = true
	}
	unwanted := slices.DeleteFunc(listed, func(name string) bool { return isWanted[name] })
	newCall := func() redisrun.Call { return l.call("deleteSummaries") }
	_, err := l.session.Run(ctx, l.store.CallsForSummaries(l.lane, unwanted, newCall)...)
	return err
}

func (l *laneSummaries) checkEach(ctx context.Context, summaries []store.Summary) error {
	const canBeMade, hasPlainDay = 1, 2
	// Each call has a round trip of its own, which leaves Redis to its other clients in between.
	for some := range redisrun.Split(summaries, store.Summary.Load) {
		call := l.call("checkSummaries")
		for _, summary := range some {
			l.store.AppendSummary(&call, summary)
			call.Args = append(call.Args, l.pass.ttl(summary))
		}
		var states []int64
		if err := l.session.RunOne(ctx, call, &states); err != nil {
			return err
		}
		for i, state := range states {
			switch state {
			case canBeMade:
				l.missing = append(l.missing, some[i])
			case hasPlainDay:
				l.hasLeftSome = true
			}
		}
	}
	return nil
}

// finish makes the missing summaries, and notes how far the lane has been checked.
// Where it notes nothing, the next pass checks the same summaries again.
func (l *laneSummaries) finish(ctx context.Context) error {
	if l.state.isRemoving || l.news.isPutOff {
		return nil // the days that an erase has yet to sweep still match their summaries
	}
	l.session.SetGuards(store.GuardEraseVersion(l.state.eraseVersion))
	if l.pass.hasRoom {
		isDone, err := l.makeMissing(ctx)
		if !isDone {
			return err
		}
	}
	next := l.state.checked
	next.to = l.news.readTo
	if l.news.concernsAll {
		next.settings = l.settings()
		next.allAt = l.state.redisTime
	}
	if l.hasLeftSome {
		next.to = nowhere
	}
	if next == l.state.checked {
		return nil
	}
	l.session.ReceiptTTL = 0
	return l.session.RunOne(ctx, l.call("noteChecked", next.settings.String(), next.to.Offset, next.to.Tag, next.allAt))
}

// noteTime counts a check of all towards the pace though an erase has overtaken it, as steady erases may do every time.
func (l *laneSummaries) noteTime(ctx context.Context) error {
	l.openSession()
	l.session.ReceiptTTL = 0
	return l.session.RunOne(ctx, l.call("noteTime", l.state.redisTime))
}
