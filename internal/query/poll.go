package query

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// Question is one question of a poll: by default, how many users a term has.
type Question struct {
	FilteredTerm
	// Each takes the term's event for a list, as CountEach does.
	Each bool
	// Members, if it is set, is brought up to date with the term's users. The term must then have no filter.
	Members *Members
	// NextWithin is by when the next poll of those members is expected.
	NextWithin time.Duration
}

func (q *Question) selectors() []string {
	if q.Each {
		return strings.Split(q.Event, ",")
	}
	return []string{q.Event}
}

// PollResult answers a question. After an error it has nothing else.
type PollResult struct {
	Count
	// Deltas is how the question's members have changed. It has one at most, unless they are by event.
	Deltas []Delta
	// LostWrites is set if Redis may have lost marks of the members since the last poll,
	// which their processes will send again.
	LostWrites bool
	Err        error
}

// Poll answers many questions, from one look at the buffer and at Redis for each of their filters.
// The questions' members get room for so many users together, in the order of the questions.
func (e *Engine) Poll(ctx context.Context, questions []Question, room int) []PollResult {
	if !slices.ContainsFunc(questions, func(q Question) bool { return !q.Filter.IsZero() }) {
		return e.pollWith(ctx, Filter{}, questions, room)
	}
	byFilter := map[Filter][]int{}
	for i := range questions {
		byFilter[questions[i].Filter] = append(byFilter[questions[i].Filter], i)
	}
	answers := make([]PollResult, len(questions))
	for filter, indexes := range byFilter {
		alike := make([]Question, len(indexes))
		for k, i := range indexes {
			alike[k] = questions[i]
		}
		for k, answer := range e.pollWith(ctx, filter, alike, room) {
			answers[indexes[k]] = answer
		}
	}
	return answers
}

// pollWith is Poll for questions that all have the same filter.
func (e *Engine) pollWith(ctx context.Context, filter Filter, questions []Question, room int) []PollResult {
	trustOrdinals := true
	answers, err := Run(ctx, e, filter, func(attempt *Attempt) ([]PollResult, error) {
		p := &poll{
			attempt:       attempt,
			questions:     questions,
			answers:       make([]PollResult, len(questions)),
			room:          room,
			trustOrdinals: trustOrdinals,
		}
		trustOrdinals = false // a second attempt may be due to the dictionary
		return p.answers, p.run(ctx)
	})
	if redisrun.CauseOf(err) == redisrun.BadKey && len(questions) > 1 {
		return e.pollHalves(ctx, questions, room)
	}
	if err != nil {
		return slices.Repeat([]PollResult{{Err: err}}, len(questions))
	}
	return answers
}

// pollHalves polls each half of the questions apart, so that a bad key fails only those that need it.
func (e *Engine) pollHalves(ctx context.Context, questions []Question, room int) []PollResult {
	half := len(questions) / 2
	answers := e.Poll(ctx, questions[:half], room)
	for i, answer := range answers {
		if questions[i].Members != nil {
			room -= answer.Users
		}
	}
	return append(answers, e.Poll(ctx, questions[half:], room)...)
}

// poll is one attempt at some questions.
type poll struct {
	attempt   *Attempt
	reading   *Reading
	questions []Question
	answers   []PollResult
	// room is how many more users the members may have.
	room int
	// trustOrdinals is false if the ordinals that the members have may stand for other names by this time.
	trustOrdinals bool

	// plans has the plan of each question, or nil if its window is not valid.
	plans []*windowPlan
}

// windowPlan is how the questions of one window are answered.
type windowPlan struct {
	counter *eventCounter
	// afterSlide is, if the questions have members and the window is about to slide, the counter of the window after that.
	afterSlide *eventCounter
	// coverage is that of any ordinary event, once one has been answered.
	coverage *Coverage
}

func (p *poll) run(ctx context.Context) error {
	distinct := p.plan()
	var sources []store.Source
	for _, counter := range distinct {
		sources = append(sources, counter.plan()...)
	}
	if len(sources) == 0 {
		// No window is valid. Run is told of a lone question's error, which a raised retention may lift.
		if len(p.questions) == 1 {
			return p.answers[0].Err
		}
		return nil
	}

	r, err := p.attempt.Read(ctx, sources, Scope{pinned: p.pinnedDictionaries()})
	if err != nil {
		return err
	}
	p.reading = r
	for _, counter := range distinct {
		if err := counter.read(ctx, r); err != nil {
			return err
		}
	}
	for i := range p.questions {
		if err := p.answer(ctx, i); err != nil {
			return err
		}
	}
	return p.updateMembers(ctx)
}

// plan gives the questions of one span one counter, and returns the counters.
func (p *poll) plan() (distinct []*eventCounter) {
	bySpan := map[calendar.Span]*eventCounter{}
	counterOf := func(cover calendar.Cover) *eventCounter {
		if bySpan[cover.Span] == nil {
			bySpan[cover.Span] = newEventCounter(cover)
			if distinct == nil { // which most often answers all
				bySpan[cover.Span].users.reserve(len(p.questions))
			}
			distinct = append(distinct, bySpan[cover.Span])
		}
		return bySpan[cover.Span]
	}
	type planKey struct {
		window     calendar.Window
		nextWithin time.Duration
	}
	plans := map[planKey]*windowPlan{}
	var lastKey planKey
	var plan *windowPlan
	p.plans = make([]*windowPlan, len(p.questions))
	for i := range p.questions {
		question := &p.questions[i]
		key := planKey{question.Window, question.NextWithin}
		if key != lastKey { // most questions have the window of the one before
			lastKey, plan = key, plans[key]
		}
		if plan == nil {
			source, err := p.attempt.Resolve(question.Term)
			if err != nil {
				p.answers[i].Err = err
				continue
			}
			plan = &windowPlan{counter: counterOf(source.Cover)}
			if cover, slides := p.coverAfterSlide(question, source.Cover); slides {
				plan.afterSlide = counterOf(cover)
			}
			plans[key] = plan
		}
		p.plans[i] = plan
		p.want(question, plan)
	}
	return distinct
}

// want tells the counters of a plan what a question needs of them.
func (p *poll) want(question *Question, plan *windowPlan) {
	members := question.Members
	if members == nil {
		for _, selector := range question.selectors() {
			if question.Each && ident.IsPattern(selector) {
				plan.counter.groups = append(plan.counter.groups, selector)
			} else {
				plan.counter.wantCount(selector)
			}
		}
		return
	}
	has := members.position
	if plan.afterSlide != nil {
		plan.afterSlide.users.want(question.Event, members.ByEvent, nil)
	}
	if plan.afterSlide != nil || !p.trustOrdinals { // even members that have not changed need an update
		has = nil
	}
	plan.counter.users.want(question.Event, members.ByEvent, has)
}

// coverAfterSlide returns where the window of a question moves next, if it may have done so by the next poll of its members.
func (p *poll) coverAfterSlide(question *Question, current calendar.Cover) (next calendar.Cover, slides bool) {
	if question.NextWithin == 0 {
		return calendar.Cover{}, false
	}
	soon := p.attempt.Now.Add(min(question.NextWithin, time.Minute))
	next, err := p.attempt.Calendar.Resolve(question.Window, soon)
	return next, err == nil && next.Start != current.Start
}

// answer fills in the count and the coverage of a question, unless its window is not valid.
func (p *poll) answer(ctx context.Context, i int) error {
	if p.plans[i] == nil {
		return nil
	}
	counter := p.plans[i].counter
	question := &p.questions[i]
	coverage, err := p.coverageOf(ctx, question, p.plans[i])
	if err != nil {
		return err
	}
	count := Count{AsOf: p.attempt.AsOf(), Coverage: coverage}
	if question.Each {
		count.Each = counter.countsOf(question.selectors())
	} else if question.Members == nil { // members are counted as they are updated
		count.Users = counter.counts[question.Event]
	}
	p.answers[i].Count = count
	return nil
}

// keepsUsers reports whether a question's members have users, and have not changed.
func (w *windowPlan) keepsUsers(question *Question) bool {
	members := question.Members
	if members == nil || members.ByEvent || members.users == 0 {
		return false
	}
	_, wasRead := w.counter.users.found[question.Event]
	return !wasRead
}

// coverageOf works out one coverage for all the questions of a window whose events need no warning of their own.
func (p *poll) coverageOf(ctx context.Context, question *Question, plan *windowPlan) (Coverage, error) {
	r, cover := p.reading, &plan.counter.cover
	// Where an endless window ends depends on the event.
	isOrdinary := !question.Each && cover.End != calendar.Endless && r.isOrdinary(ctx, question.Event, plan.keepsUsers(question))
	if isOrdinary && plan.coverage != nil {
		return *plan.coverage, nil
	}
	coverage, err := r.coverageOf(ctx, question.selectors(), cover.Span, nothingRead.with(*cover))
	if isOrdinary {
		plan.coverage = new(coverage)
	}
	return coverage, err
}
