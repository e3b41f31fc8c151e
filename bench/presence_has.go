package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

// idsPerUser is one who is online, one who stays away, and one who may come.
const idsPerUser = 3

// lookUp is the question whether a user is online, with its answer.
type lookUp struct {
	id       string
	isOnline bool
}

func (s *presenceSuite) compareHas(ctx context.Context, r *rig, results *report) error {
	figures := results.table(fmt.Sprintf("Is one of %s users online, while other processes mark %s a second; half of those asked about are not",
		withCommas(s.Users), withCommas(s.Rate)), column{"Has", inSeconds}, column{"allocations", inNumber}, column{"ZSCORE", inSeconds})
	integers, uuids := idsOfNumbers(distinctIDs(idsPerUser*s.Users, s.Spread, 0)...), newUUIDs(new(exactSet), idsPerUser*s.Users)
	for i, kind := range []string{"integers", "UUIDs"} {
		race, err := s.raceHas(ctx, r, [][]string{integers, uuids}[i])
		if err != nil {
			return fmt.Errorf("%s: %w", kind, err)
		}
		// A poll allocates, so the round that it disturbed least shows what Has does.
		allocations := slices.Min(race.allocations)
		figures.add(kind, median(race.ours), allocations, median(race.peer))
		results.atLeast("Has, "+kind+": faster than ZSCORE", median(race.peer)/median(race.ours), 300)
		results.atMostIn(inNumber, "Has, "+kind+": allocations", allocations, 0)
	}
	return nil
}

// hasRace has, for each round, the cost of one question.
type hasRace struct{ ours, peer, allocations []float64 }

func (s *presenceSuite) raceHas(ctx context.Context, r *rig, ids []string) (race hasRace, err error) {
	present, absent, newcomers := ids[:s.Users], ids[s.Users:2*s.Users], ids[2*s.Users:]
	duration, peer := s.Brief/2, lastSeenSet(r.namespace("last-seen"))
	if err := peer.addIDs(ctx, r.rdb, time.Now(), present); err != nil {
		return race, err
	}
	past := func(line *timeline, at time.Time) error {
		return line.feedBatch(ctx, at, aggregator.Marks{IDs: present})
	}
	plan := WorkerPlan{Rate: s.Rate, Traffic: TrafficPlan{Log: visits(present, newcomers, 1+int(duration.Seconds()*float64(s.Rate)))}}
	err = s.onScene(ctx, r, plan, past, func(sc *scene) error {
		f, err := sc.follow(ctx)
		if err != nil {
			return err
		}
		live, err := f.load(ctx)
		if err != nil {
			return err
		}
		questions := questionsAbout(present, absent)
		err = sc.markFor(ctx, duration, func() (err error) {
			for began := time.Now(); err == nil && (len(race.ours) < countRounds || time.Since(began) < duration); {
				err = race.round(questions, live.Has, peer.asker(ctx, r.rdb))
			}
			return err
		})
		if err != nil {
			return err
		}
		snapshot, err := takeSnapshot(ctx, live)
		return cmp.Or(err, checkIDs(snapshot.IDs, sc.marked(setOf(present))))
	})
	return race, errors.Join(err, r.remove(ctx, []string{string(peer)}))
}

// visits is requests of which every tenth is a newcomer's.
func visits(present, newcomers []string, requests int) []string {
	log := make([]string, requests)
	for i := range log {
		if log[i] = present[scramble(uint64(i))%uint64(len(present))]; i%10 == 0 {
			log[i] = newcomers[i/10%len(newcomers)]
		}
	}
	return log
}

// questionsAbout are as those of requests: in any order, and each ID a fresh copy that is at hand in the cache.
func questionsAbout(present, absent []string) (questions []lookUp) {
	for i := range present {
		questions = append(questions, lookUp{present[i], true}, lookUp{absent[i], false})
	}
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(questions), func(i, j int) { questions[i], questions[j] = questions[j], questions[i] })
	for i := range questions {
		questions[i].id = strings.Clone(questions[i].id)
	}
	return questions
}

func (race *hasRace) round(questions []lookUp, ours, peer func(id string) (bool, error)) error {
	const peerQuestions = 500
	var seconds float64
	var err error
	allocations := allocationsPer(1, func(int) { seconds, err = timeQuestions(questions, ours) })
	if err != nil {
		return fmt.Errorf("rollcall: %w", err)
	}
	race.ours, race.allocations = append(race.ours, seconds), append(race.allocations, allocations/float64(len(questions)))
	first := len(race.peer) * peerQuestions % len(questions)
	if seconds, err = timeQuestions(questions[first:min(first+peerQuestions, len(questions))], peer); err != nil {
		return fmt.Errorf("ZSCORE: %w", err)
	}
	race.peer = append(race.peer, seconds)
	return nil
}

func timeQuestions(questions []lookUp, ask func(id string) (bool, error)) (secondsEach float64, err error) {
	began := time.Now()
	for _, q := range questions {
		if isOnline, err := ask(q.id); err != nil {
			return 0, err
		} else if isOnline != q.isOnline {
			return 0, fmt.Errorf("%w: that user %s is online is %t, want %t", errWrongAnswer, q.id, isOnline, q.isOnline)
		}
	}
	return time.Since(began).Seconds() / float64(len(questions)), nil
}
