package query

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// Question is one question of a poll: by default, how many users a term has.
type Question struct {
	Term
	// Each takes the term's event for a list, as CountEach does.
	Each bool
	// Members, if it is set, is brought up to date with the term's users.
	Members *Members
	// NextWithin is by when the roster's next poll is expected.
	NextWithin time.Duration
}

// Answer answers a task. After an error it has nothing else.
type Answer struct {
	Count
	Each  map[string]int
	Delta Delta
	Err   error
}

// Poll answers many tasks from one look at the buffer and at Redis, and remembers
// the counts for callers who allow an old one. Rosters get room for so many
// users together, in the order of the tasks.
func (e *Engine) Poll(ctx context.Context, tasks []Question, room int) []Answer {
	trustOrdinals := true
	outcomes, err := Run(ctx, e, func(m Attempt) ([]Answer, error) {
		p := &poll{tasks: tasks, outcomes: make([]Answer, len(tasks)), room: room, trustOrdinals: trustOrdinals}
		trustOrdinals = false // a second attempt may be due to the dictionary
		return p.outcomes, p.run(ctx, e, m)
	})
	switch half := len(tasks) / 2; {
	case err == nil:
	case half > 0 && redisrun.CauseOf(err) == redisrun.BadKey: // it need not concern them all
		outcomes = e.Poll(ctx, tasks[:half], room)
		for i, outcome := range outcomes {
			if tasks[i].Members != nil {
				room -= outcome.Users
			}
		}
		return append(outcomes, e.Poll(ctx, tasks[half:], room)...)
	default:
		return slices.Repeat([]Answer{{Err: err}}, len(tasks))
	}
	for i, outcome := range outcomes {
		if outcome.Err == nil && tasks[i].Each {
			e.each.Add(tasks[i].Term, Counts{outcome.Each, outcome.AsOf, outcome.Coverage})
		} else if outcome.Err == nil {
			e.counts.Add(tasks[i].Term, outcome.Count)
		}
	}
	return outcomes
}

// poll is one attempt at some tasks.
type poll struct {
	*Reading
	tasks         []Question
	outcomes      []Answer
	room          int
	trustOrdinals bool

	censuses []*eventCounter // of each task, or nil if its window is not valid
	// slid has, for a roster whose window is about to slide, the census of the window after that.
	slid map[*Members]*eventCounter
}

func (p *poll) run(ctx context.Context, e *Engine, m Attempt) (err error) {
	distinct := p.plan(m)
	var sources []source
	for _, c := range distinct {
		sources = append(sources, c.plan()...)
	}
	if len(sources) == 0 && len(p.tasks) == 1 {
		return p.outcomes[0].Err // which a raised retention may lift
	} else if len(sources) == 0 {
		return nil
	}
	if p.Reading, err = e.read(ctx, m, sources, Scope{pinned: p.pinnedDictionaries()}); err != nil {
		return err
	}
	for _, c := range distinct {
		if err := c.take(ctx, p.Reading); err != nil {
			return err
		}
	}
	for i := range p.tasks {
		if err := p.conclude(ctx, i, m.now.In(m.Zone)); err != nil {
			return err
		}
	}
	return p.updateRosters(ctx)
}

// plan gives the tasks of one span one census.
func (p *poll) plan(m Attempt) (distinct []*eventCounter) {
	byWindow, bySpan := map[calendar.Window]*eventCounter{}, map[calendar.Span]*eventCounter{}
	censusOf := func(cover calendar.Cover) *eventCounter {
		if bySpan[cover.Span] == nil {
			c := &eventCounter{cover: cover, wanted: map[string]*eventUsers{}}
			bySpan[cover.Span], distinct = c, append(distinct, c)
		}
		return bySpan[cover.Span]
	}
	p.censuses, p.slid = make([]*eventCounter, len(p.tasks)), map[*Members]*eventCounter{}
	for i, task := range p.tasks {
		c := byWindow[task.Window]
		if c == nil {
			s, err := m.source(task.Term, DefaultWindow)
			if err != nil {
				p.outcomes[i].Err = err
				continue
			}
			c = censusOf(s.Cover)
			byWindow[task.Window] = c
		}
		p.censuses[i] = c
		for _, selector := range task.selectors() {
			if task.Each && ident.IsPattern(selector) {
				c.groups = append(c.groups, selector)
			} else if h := c.want(selector); task.Members != nil {
				h.pages = bitpage.Pages{}
			}
		}
		if cover, slides := task.slidCover(m, c.cover); slides {
			p.slid[task.Members] = censusOf(cover)
			p.slid[task.Members].want(task.Event).pages = bitpage.Pages{}
		}
	}
	return distinct
}

// slidCover returns where a roster's window moves next, if it may have done so by the next poll.
func (t Question) slidCover(m Attempt, current calendar.Cover) (slid calendar.Cover, slides bool) {
	if t.Members == nil {
		return slid, false
	}
	soon, err := m.Resolve(t.Window, m.now.Add(min(t.NextWithin, time.Minute)))
	return soon, err == nil && soon.Start != current.Start
}

func (t Question) selectors() []string {
	if t.Each {
		return strings.Split(t.Event, ",")
	}
	return []string{t.Event}
}

func (p *poll) conclude(ctx context.Context, i int, asOf time.Time) (err error) {
	task, c, outcome := p.tasks[i], p.censuses[i], &p.outcomes[i]
	if c == nil {
		return nil
	}
	if outcome.AsOf = asOf; task.Each {
		outcome.Each = c.sizes(task.selectors())
	} else {
		outcome.Users = c.wanted[task.Event].size
	}
	outcome.Coverage, err = p.coverageOf(ctx, task.selectors(), c.cover.Span, nothingRead.with(c.cover))
	return err
}
