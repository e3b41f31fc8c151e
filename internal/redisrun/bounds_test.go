package redisrun

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestSplitKeepsEveryBound(t *testing.T) {
	for name, test := range map[string]struct {
		each Load
		want []int
	}{
		"arguments": {Load{Args: 1000}, []int{3, 3, 1}},
		"bytes":     {Load{Bytes: ScriptBytes / 2}, []int{2, 2, 2, 1}},
		"commands":  {Load{Commands: 400}, []int{5, 2}},
		"too large": {Load{Bytes: 2 * ScriptBytes}, []int{1, 1, 1, 1, 1, 1, 1}},
	} {
		var sizes []int
		for run := range Split(make([]int, 7), func(int) Load { return test.each }) {
			sizes = append(sizes, len(run))
		}
		if !slices.Equal(sizes, test.want) {
			t.Errorf("%s: runs of %v, want %v", name, sizes, test.want)
		}
	}
}

func TestTheLinkLearnsOnlyFromTripsThatShowItsBandwidth(t *testing.T) {
	l := newLink()
	for _, step := range []struct {
		bytes int
		took  time.Duration
		want  int64
	}{
		{100, 3 * time.Second, firstTripBytes},
		{firstTripBytes, 2 * tripTime, firstTripBytes / 2},
		{minTripBytes, 4 * tripTime, minTripBytes},
		{minTripBytes, time.Millisecond, 4 * minTripBytes},
		{1000, time.Millisecond, 4 * minTripBytes},
		{4 * minTripBytes, time.Millisecond, maxTripBytes},
		{maxTripBytes, time.Millisecond, maxTripBytes},
	} {
		l.learn(step.bytes, step.took)
		if l.tripBytes.Load() != step.want {
			t.Fatalf("after %d bytes in %v a trip takes %d, want %d", step.bytes, step.took, l.tripBytes.Load(), step.want)
		}
	}
}

func TestWaitingEndsOnlyWhenRedisIsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		silentFrom := time.Now().Add(time.Minute)
		lastAnswer := func() time.Time { return slices.MinFunc([]time.Time{time.Now(), silentFrom}, time.Time.Compare) }
		err := WhileAnswered(t.Context(), lastAnswer, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
		if CauseOf(err) != Timeout || time.Since(silentFrom) != Patience {
			t.Errorf("%v, %v into the silence", err, time.Since(silentFrom))
		}
	})
}
