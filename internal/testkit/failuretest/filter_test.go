package failuretest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// customers is a namespace whose reader is asked about the users who have a plan and are not staff.
type customers struct {
	*rig.Namespace
	t      *testing.T
	writer *rig.Process
	// users lie in all lanes. They were active yesterday, and the first half today as well.
	users []string
}

func newCustomers(t *testing.T, on redistest.Redis) *customers {
	c := &customers{Namespace: rig.New(t, on, rig.Config{}), t: t}
	c.writer = c.Start()
	names := testkit.UUIDs(0, 200)
	for i, number := range testkit.Spaced(0, 25_000, 200) {
		c.users = append(c.users, number, names[i])
	}
	c.Deliver(c.writer, active, 24*time.Hour, c.users...)
	c.Deliver(c.writer, active, 0, c.users[:200]...)
	c.Deliver(c.writer, "plan:pro", 24*time.Hour, c.users[100:300]...)
	c.Deliver(c.writer, "staff", 24*time.Hour, c.users[90:110]...)
	return c
}

// compare says how the reader's answers differ from the model's.
func (c *customers) compare() error {
	paying := testkit.Get(testkit.Get(c.Reader().Only("plan:*"))(c.t).Except("staff"))(c.t)
	passing := func(ids []string) []string {
		return testkit.Without(testkit.Without(ids, testkit.Without(ids, c.Model.Everybody("plan:*"))), c.Model.Everybody("staff"))
	}
	midnight, window := c.Now().Truncate(24*time.Hour), aggregator.Last(24*time.Hour)
	yesterday := passing(c.Model.Users(active, midnight.Add(-24*time.Hour), midnight))
	today := passing(c.Model.Users(active, midnight, midnight.Add(24*time.Hour)))
	all := passing(c.Model.Everybody(active))

	count, err := paying.Count(ctx, aggregator.Period("all"))
	if err != nil {
		return err
	}
	series, err := paying.Series(ctx, window, aggregator.Day)
	if err != nil {
		return err
	}
	table, err := paying.Retention(ctx, window, aggregator.RetentionOptions{})
	if err != nil {
		return err
	}
	have := []int{count.Users, series.Points[0].Users, series.Points[1].Users, table.Cohorts[0].Returned[1]}
	want := []int{len(all), len(yesterday), len(today), len(yesterday) - len(testkit.Without(yesterday, today))}
	if !slices.Equal(have, want) {
		return fmt.Errorf("the count, the two days and the returns are %v, want %v", have, want)
	}
	page, err := paying.List(ctx, aggregator.Period("all"), aggregator.Paging{Limit: 1000})
	if err != nil {
		return err
	}
	return testkit.SameUsers(page.IDs, all)
}

// wantWarmAnswers asks so often that the last answers come from the cache.
func (c *customers) wantWarmAnswers() {
	c.t.Helper()
	for range 3 {
		testkit.Must(c.t, c.compare())
	}
}

func TestFilteredAnswersOnACluster(t *testing.T) {
	t.Parallel()
	c := newCustomers(t, redistest.Cluster(t))
	c.wantWarmAnswers()
	c.Deliver(c.writer, active, 0, c.users[200:250]...)
	c.wantWarmAnswers()
	c.Deliver(c.writer, "plan:team", 0, c.users[:50]...)
	c.Mark(c.Reader(), "staff", 0, c.users[40:45]...)
	c.wantWarmAnswers()
	testkit.Must(t, c.writer.In("staff").Forget(ctx, c.users[100:104]...))
	c.Model.Erase("staff", c.users[100:104]...)
	c.wantWarmAnswers()
}

func TestFilteredAnswersFollowAFailoverThatLosesMembers(t *testing.T) {
	t.Parallel()
	group := redistest.Sentinel(t)
	c := newCustomers(t, group)
	group.AwaitReplica()
	group.CutReplication()
	joining, lostWriter := c.users[150:170], c.Start()
	c.Deliver(lostWriter, "staff", 0, joining...)
	lostWriter.Kill() // so that it cannot send them again
	c.wantWarmAnswers()

	group.Failover()
	c.Model.Erase("staff", joining...)
	redistest.Eventually(t, generous, c.compare) // the client may still be on its way to the new primary
	c.wantWarmAnswers()

	// As many others join, so that no size tells the group from the one that was lost.
	c.Deliver(c.Start(), "staff", 0, c.users[250:270]...)
	c.wantWarmAnswers()
}
