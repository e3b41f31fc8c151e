package main

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

// situation is the state of the asking process, and how fresh its answers must be.
type situation struct {
	text   string
	maxAge time.Duration
	// oneCall makes each round a single call, which then bears the whole cost of the flush before it.
	oneCall bool
	// newForRow and newForRound say when the process is replaced by one that knows nothing.
	newForRow, newForRound bool
	// marking has the process mark a user before each call, within the measured time.
	marking bool
}

const maxAge = 2 * time.Second

var (
	exact        = situation{text: "exact"}
	aged         = situation{text: "aged", maxAge: maxAge}
	exactMarking = situation{text: "exact, while marking", marking: true}
	agedMarking  = situation{text: "aged, while marking", marking: true, maxAge: maxAge}
	afterFlush   = situation{text: "after a flush", oneCall: true}
	firstTime    = situation{text: "for the first time", newForRow: true}
	cold         = situation{text: "cold", oneCall: true, newForRound: true}
)

// meter begins to measure the calls of a turn, and reading ends that and returns their total.
type (
	meter   func(context.Context) (reading, error)
	reading func() (float64, error)
)

// ask compares the time that rollcall and each peer take for one call of a question.
func (h *history) ask(q question, when situation) comparison {
	return h.measure(q, when, "", inSeconds, func(context.Context) (reading, error) {
		began := time.Now()
		return func() (float64, error) { return time.Since(began).Seconds(), nil }, nil
	})
}

// redisCPU compares the CPU time that Redis spends on a call.
func (h *history) redisCPU(q question, when situation) comparison {
	return h.measure(q, when, "Redis CPU for ", inSeconds, h.redisMeter(func(w redisWork) float64 { return w.cpuSeconds }))
}

// redisTraffic compares the bytes that go to and from Redis for a call.
func (h *history) redisTraffic(q question, when situation) comparison {
	return h.measure(q, when, "Redis traffic for ", inBytes, h.redisMeter(func(w redisWork) float64 { return w.bytes }))
}

func (h *history) redisMeter(figure func(redisWork) float64) meter {
	return func(ctx context.Context) (reading, error) {
		before, err := h.bed.redisWork(ctx)
		return func() (float64, error) {
			after, err := h.bed.redisWork(ctx)
			return figure(after.since(before)), err
		}, err
	}
}

func (h *history) measure(q question, when situation, what string, unit unit, m meter) comparison {
	a := &asking{history: h, question: q, when: when, meter: m}
	row := comparison{
		workload: h.workload,
		question: what + q.text + ", " + when.text,
		unit:     unit,
		rounds:   h.rounds,
		prepare:  a.prepare,
		rollcall: a.rollcallsTurn,
	}
	for _, r := range a.recipes() {
		row.peers = append(row.peers, contender{r.name, func(ctx context.Context) (float64, error) {
			return a.turn(ctx, r.answer, 0)
		}})
	}
	if when.maxAge > 0 {
		row.remark = a.describeTrips
	}
	return row
}

// asking is the state of one comparison between its rounds.
type asking struct {
	history  *history
	question question
	when     situation
	meter    meter

	tenantsLeft []uint32 // who have not been asked about since all were
	calls       []call   // of this round
	// ownMarks is the users whom the asking process marks in this round, and ownMarksAt their time in the model.
	ownMarks   []call
	ownMarksAt time.Time

	// rollcallsCalls and trips count rollcall's calls since [asking.warmUp], and the round trips that they made.
	rollcallsCalls int
	trips          atomic.Int64
}

func (a *asking) recipes() []recipe {
	return slices.DeleteFunc(slices.Clone(a.question.recipes), func(r recipe) bool {
		return !slices.Contains(a.history.peers, r.needs)
	})
}

// prepare draws the calls of a round, and has another process flush.
func (a *asking) prepare(ctx context.Context, warmUp bool) error {
	h := a.history
	if a.when.newForRound || (a.when.newForRow && warmUp) {
		if err := h.reader.restart(ctx); err != nil {
			return err
		}
	}
	if warmUp {
		if err := a.warmUp(ctx); err != nil {
			return err
		}
	}
	a.calls = a.drawCalls(a.callsInRound())
	runtime.GC() // so that the model's garbage is not collected in a contender's time
	if err := h.flush(ctx); err != nil || !a.when.marking {
		return err
	}
	return a.drawOwnMarks(ctx)
}

func (a *asking) callsInRound() int {
	if a.when.oneCall {
		return 1
	}
	calls := a.question.calls
	if a.when.maxAge > 0 {
		calls *= 10 // or a turn would be so short that one interruption decided it
	}
	calls = min(calls, a.history.profiles/200) // which keeps a run at a small scale short
	if a.when.newForRow && a.question.tenants > 0 {
		calls = min(calls, a.history.tenants/(a.history.rounds+1)) // so that no tenant comes twice
	}
	return max(1, calls)
}

// warmUp readies the peers. Unless the row is about a new process, it asks about each tenant and each user once.
func (a *asking) warmUp(ctx context.Context) error {
	h := a.history
	for _, r := range a.recipes() {
		if r.prepare != nil {
			if err := r.prepare(ctx, h); err != nil {
				return err
			}
		}
	}
	if a.when.newForRow || a.when.newForRound {
		return nil
	}
	if a.question.users > 0 {
		if err := h.reader.meetEverybody(ctx); err != nil {
			return err
		}
	}
	calls := 3 * a.callsInRound()
	if a.question.tenants > 0 {
		calls = max(calls, h.tenants/a.question.tenants)
	}
	for _, c := range a.drawCalls(calls) {
		if _, err := a.question.rollcall(ctx, h, c); err != nil {
			return err
		}
	}
	return nil
}

func (a *asking) drawCalls(count int) []call {
	h := a.history
	h.mu.Lock()
	defer h.mu.Unlock()
	calls := make([]call, count)
	for i := range calls {
		c := call{users: h.drawUsers(a.question.users), events: []string{aggregator.DefaultEvent}, maxAge: a.when.maxAge}
		c.ids = mapSlice(c.users, h.idOf)
		for range a.question.tenants {
			if len(a.tenantsLeft) == 0 {
				a.tenantsLeft = distinctIDs(h.tenants, h.tenants)
			}
			c.tenants = append(c.tenants, int(a.tenantsLeft[0]))
			a.tenantsLeft = a.tenantsLeft[1:]
		}
		if c.tenants != nil {
			c.events = mapSlice(c.tenants, eventName)
		}
		calls[i] = c
	}
	return calls
}

// drawOwnMarks picks a user for each call, and gives the model and the peers their marks. It takes
// a history with tenants and no copies. As in a service, most of the users are online already.
func (a *asking) drawOwnMarks(ctx context.Context) error {
	h := a.history
	// The process must put the marks into the same minute as the model does.
	const margin = 2 * time.Second
	if sinceMargin := time.Duration(h.clock.Now().Add(margin).UnixNano()) % time.Minute; sinceMargin < 2*margin {
		if err := sleep(ctx, 2*margin-sinceMargin); err != nil {
			return err
		}
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	profiles := make([]uint32, len(a.calls))
	a.ownMarks = make([]call, len(a.calls))
	for i := range profiles {
		profiles[i] = h.online[h.random.IntN(len(h.online))]
		events := []string{aggregator.DefaultEvent, eventName(tenantOf(profiles[i], h.tenants))}
		a.ownMarks[i] = call{ids: []string{h.idOf(profiles[i])}, events: events}
	}
	a.ownMarksAt = h.clock.Now()
	return h.record(ctx, profiles, a.ownMarksAt)
}

func (a *asking) rollcallsTurn(ctx context.Context) (float64, error) {
	answerer := a.question.rollcall
	if a.when.marking {
		answerer = a.markAndAnswer
	}
	a.rollcallsCalls += len(a.calls)
	return a.turn(countingTrips(ctx, &a.trips), answerer, a.when.maxAge)
}

func (a *asking) markAndAnswer(ctx context.Context, h *history, c call) (answer, error) {
	mark := a.ownMarks[0]
	a.ownMarks = a.ownMarks[1:]
	for _, name := range mark.events {
		event, err := h.reader.Event(name)
		if err != nil {
			return answer{}, err
		}
		if err := event.MarkString(mark.ids[0]); err != nil {
			return answer{}, err
		}
	}
	return a.question.rollcall(ctx, h, c)
}

func (a *asking) describeTrips() string {
	if trips := int(a.trips.Load()); trips > 0 {
		return fmt.Sprintf("%s round trips in %s calls", withCommas(trips), withCommas(a.rollcallsCalls))
	}
	return "no I/O"
}

// turn makes the round's calls, checks the answers, and returns the meter's mean for a call.
func (a *asking) turn(ctx context.Context, answerer answerer, maxAge time.Duration) (float64, error) {
	h := a.history
	answers := make([]answer, len(a.calls))
	began := h.clock.Now()
	read, err := a.meter(ctx)
	if err != nil {
		return 0, err
	}
	for i := 0; i < len(a.calls) && err == nil; i++ {
		answers[i], err = answerer(ctx, h, a.calls[i])
	}
	total, readErr := read()
	if err := cmp.Or(err, readErr); err != nil {
		return 0, err
	}
	return total / float64(len(a.calls)), a.check(answers, began.Add(-maxAge), h.clock.Now())
}

// check takes answers that must be as of some moment between two times.
func (a *asking) check(answers []answer, earliest, latest time.Time) error {
	h := a.history
	h.mu.Lock()
	defer h.mu.Unlock()
	fewest := view{h, latest, h.landedBy(earliest)}
	if a.when.marking && a.ownMarksAt.Before(fewest.marksBefore) {
		fewest.marksBefore = a.ownMarksAt
	}
	fullest := view{h, earliest, latest}
	isSettled := !a.when.marking && fewest.marksBefore.Equal(h.landedBy(h.clock.Now())) &&
		earliest.Truncate(time.Minute).Equal(latest.Truncate(time.Minute))

	var least, most answer
	for i, got := range answers {
		if c := a.calls[i]; i == 0 || len(c.users)+len(c.tenants) > 0 {
			most = a.question.exact(fullest, c)
			least = most
			if !isSettled {
				least = a.question.exact(fewest, c)
			}
		}
		if err := checkAnswer(got, least, most); err != nil {
			return err
		}
	}
	return nil
}
