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
	return (&summaryPass{store: c.store}).run(ctx)
}

// SummarizeInTurn is Summarize for the background. It does nothing if another process has just had its turn, checks only
// what may have changed, and leaves to later turns what would hold up the other tasks or keep Redis busy.
func (c *Compactor) SummarizeInTurn(ctx context.Context) error {
	err := c.store.TakeLease(ctx, store.SummaryLease)
	if errors.Is(err, store.ErrNotYet) {
		return nil
	}
	if err != nil {
		return err
	}
	return (&summaryPass{store: c.store, isInBackground: true}).run(ctx)
}

// summaryPass is one look at the summaries of all lanes.
type summaryPass struct {
	store          *store.Store
	isInBackground bool

	policy store.KeepPolicy
	months []calendar.Days
	// hasRoom is unset while Redis needs its memory for marks.
	hasRoom bool
	// inventory is nil until a lane needs it.
	inventory *store.Inventory
	// stopMakingAt is zero if there is no limit.
	stopMakingAt time.Time
}

func (p *summaryPass) run(ctx context.Context) error {
	found, err := p.store.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	p.policy = found.Policy
	p.months = found.Policy.Calendar.ClosedMonths(p.store.Now())
	p.hasRoom = !p.store.IsShortOfMemory()

	// Every lane is checked before anything is made, since a stale summary may hold a user who has been erased.
	lanes, err := p.lanesWithNews(ctx, found.Meta.UsedLanes())
	var checked []*laneSummaries
	for _, lane := range lanes {
		checkErr := lane.check(ctx)
		if checkErr == nil {
			checked = append(checked, lane)
		}
		err = redisrun.Worst(err, exceptStale(checkErr))
		if p.isOutOfReach(checkErr) {
			return err
		}
	}
	if p.isInBackground {
		const makingTime = 5 * time.Second
		p.stopMakingAt = time.Now().Add(makingTime)
	}
	for _, lane := range checked {
		makeErr := lane.finish(ctx)
		err = redisrun.Worst(err, exceptStale(makeErr))
		if p.isOutOfReach(makeErr) {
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

// isOutOfReach reports whether each further lane could cost a timeout.
func (p *summaryPass) isOutOfReach(err error) bool {
	return err != nil && !redisrun.CauseOf(err).Answered() && !p.store.Redis.Sharded()
}

// ttl is that of the summary's first day. It has one even where days go without, since Redis may well evict it.
func (p *summaryPass) ttl(summary store.Summary) int64 {
	cal := p.policy.Calendar
	firstDay := cal.Buckets(cal.StartOf(summary.Days.First))[calendar.Day]
	return max(1, int64(cal.TTL(firstDay, p.store.Now())/time.Second))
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
	next := summaryCheck{settings: l.settings(), to: l.news.readTo, allAt: l.state.checked.allAt}
	if l.news.concernsAll {
		next.allAt = l.state.redisTime
	}
	if l.hasLeftSome {
		next.to = nowhere
	}
	if next == l.state.checked {
		return nil
	}
	l.session.ReceiptTTL = 0
	return l.session.RunOne(ctx, l.call("noteChecked", next.settings, next.to.Offset, next.to.Tag, next.allAt))
}
