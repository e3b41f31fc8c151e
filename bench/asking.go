package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"
)

// question is something to ask of a history. They are in questions.go and engagement.go.
type question struct {
	text func(*history) string
	// users is how many users it is about. Each round has others, in history.asked.
	users int
	// oneByOne says that each of those users takes a call, and that the figure is the time of one call.
	oneByOne bool
	exact    func(*history) answer
	rollcall answerer
	recipes  []recipe
}

// answerer gets the answer from rollcall or from a peer. ids are those of history.asked.
type answerer func(ctx context.Context, h *history, ids []string) (answer, error)

// recipe is a peer's way to an answer. It takes part if the history has the data that it needs.
type recipe struct {
	name    string
	needs   peerData
	answer  answerer
	prepare func(context.Context, *history) error // untimed work before the first round, or nil
}

// answer is numbers in a fixed order, or IDs in any order.
type answer struct {
	numbers []int
	ids     []string
}

// checkAnswer takes want with its IDs sorted.
func checkAnswer(got, want answer) error {
	slices.Sort(got.ids)
	if !slices.Equal(got.ids, want.ids) {
		return fmt.Errorf("%w: the %d listed users are not the %d who were marked",
			errWrongAnswer, len(got.ids), len(want.ids))
	}
	if len(got.numbers) != len(want.numbers) {
		return fmt.Errorf("%w: %d numbers, want %d", errWrongAnswer, len(got.numbers), len(want.numbers))
	}
	for i, number := range got.numbers {
		if number != want.numbers[i] {
			return fmt.Errorf("%w: number %d of %d is %d, want %d",
				errWrongAnswer, i+1, len(got.numbers), number, want.numbers[i])
		}
	}
	return nil
}

// situation is what has happened to the asking process since it last answered.
type situation string

const (
	afterFlush situation = "after a flush" // of another process
	unchanged  situation = "with no flush"
	cold       situation = "cold" // the process is new
)

// ask compares the time that rollcall and each peer take to answer a question.
func (h *history) ask(q question, when situation) comparison {
	a := &asking{history: h, question: q, when: when}
	var peers []contender
	for _, r := range a.recipes() {
		peers = append(peers, contender{r.name, a.timed(r.answer)})
	}
	return comparison{
		workload: h.workload,
		question: q.text(h) + ", " + string(when),
		unit:     inSeconds,
		rounds:   h.rounds,
		prepare:  a.prepare,
		rollcall: a.timed(q.rollcall),
		peers:    peers,
	}
}

// asking is the state of one comparison between its rounds.
type asking struct {
	history  *history
	question question
	when     situation

	ids  []string // of the users whom this round asks about
	want answer
}

func (a *asking) recipes() []recipe {
	return slices.DeleteFunc(slices.Clone(a.question.recipes), func(r recipe) bool {
		return !slices.Contains(a.history.peers, r.needs)
	})
}

// prepare sets up a round, and works out its answer from the model.
func (a *asking) prepare(ctx context.Context, warmUp bool) error {
	h := a.history
	for _, r := range a.recipes() {
		if warmUp && r.prepare != nil {
			if err := r.prepare(ctx, h); err != nil {
				return err
			}
		}
	}

	var flushed map[string][]uint32
	if a.when == afterFlush {
		flushed = h.draw(h.steps-1, h.perFlush)
	}
	h.drawAsked(a.question.users)
	a.ids = mapSlice(h.asked, h.idOf)
	a.want = a.question.exact(h)
	slices.Sort(a.want.ids)
	runtime.GC() // so that the model's garbage is not collected in a contender's time

	if warmUp || a.when == cold {
		if err := h.restartReader(ctx); err != nil {
			return err
		}
	}
	if flushed == nil {
		return nil
	}
	return h.deliver(ctx, h.steps-1, historyEnd, flushed)
}

func (h *history) restartReader(ctx context.Context) (err error) {
	if h.reader != nil {
		if err := h.reader.Close(ctx); err != nil {
			return err
		}
	}
	h.reader, err = h.newAggregator(ctx)
	return err
}

func (a *asking) timed(answerer answerer) measurement {
	return func(ctx context.Context) (float64, error) {
		began := time.Now()
		got, err := answerer(ctx, a.history, a.ids)
		seconds := time.Since(began).Seconds()
		if err != nil {
			return 0, err
		}
		if a.question.oneByOne {
			seconds /= float64(len(a.ids))
		}
		return seconds, checkAnswer(got, a.want)
	}
}
