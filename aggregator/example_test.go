package aggregator_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
)

// exampleAggregator runs on an in-memory Redis that keeps a century of days.
func exampleAggregator() (agg *aggregator.Aggregator, stop func()) {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()}) // for rollcall alone
	agg, err = aggregator.New(rdb, aggregator.WithKeep(aggregator.Keep{Days: 36500 * 24 * time.Hour}))
	if err != nil {
		log.Fatal(err)
	}
	return agg, func() {
		if err := agg.Close(context.Background()); err != nil {
			log.Print(err)
		}
		_ = rdb.Close()
		server.Close()
	}
}

func march(day int) time.Time { return time.Date(2026, time.March, day, 12, 0, 0, 0, time.UTC) }

func Example() {
	agg, stop := exampleAggregator()
	defer stop()
	ctx := context.Background()

	_ = agg.Mark(1000)
	_ = agg.MarkString("ann")
	_ = agg.MarkAt(7, time.Now().Add(-30*time.Minute))

	online, err := agg.Count(ctx, aggregator.Last(5*time.Minute))
	fmt.Println(online.Users, err)

	recent, _ := agg.Active(ctx, aggregator.Last(2*time.Hour))
	for id, err := range recent.IDs(ctx) {
		fmt.Println(id, err)
	}
	// Output:
	// 2 <nil>
	// 7 <nil>
	// 1000 <nil>
	// ann <nil>
}

func Example_netHTTP() {
	agg, stop := exampleAggregator()
	defer stop()

	track := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if id := r.Header.Get("X-Authenticated-User"); id != "" {
				_ = agg.MarkString(id) // a refusal is counted in Stats
			}
			next.ServeHTTP(w, r)
		})
	}
	request := httptest.NewRequest(http.MethodGet, "/", nil)
	request.Header.Set("X-Authenticated-User", "ann")
	track(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), request)

	fmt.Println(agg.IsActive(context.Background(), aggregator.Last(time.Minute), "ann"))
	// Output: true <nil>
}

func ExampleAggregator_Watch() {
	agg, stop := exampleAggregator()
	defer stop()
	_ = agg.Mark(42)

	badge := agg.Watch(aggregator.Last(5*time.Minute), time.Second)
	defer badge.Stop()
	<-badge.Ready()

	online, err := badge.Count() // on every page view, without I/O
	fmt.Println(online.Users, "online", err)
	// Output: 1 online <nil>
}

func ExampleAggregator_Live() {
	agg, stop := exampleAggregator()
	defer stop()

	online := agg.Live(aggregator.Last(5 * time.Minute))
	defer online.Stop()
	<-online.Ready()

	_ = agg.MarkString("ann")
	fmt.Println(online.Has("ann")) // without I/O
	fmt.Println(online.HasInt(42))
	// Output:
	// true <nil>
	// false <nil>
}

func ExampleLive_Changes() {
	agg, stop := exampleAggregator()
	defer stop()
	ctx := context.Background()
	_ = agg.MarkString("ann")

	online := agg.Live(aggregator.Last(5 * time.Minute))
	defer online.Stop()
	for change, err := range online.Changes(ctx) {
		if err != nil {
			log.Print(err)
			continue // the loop ends by itself if the error is final
		}
		fmt.Println("joined", change.Joined, "left", change.Left, "online", change.Users)
		if change.Users == 0 {
			break
		}
		_ = agg.Forget(ctx, "ann")
	}
	// Output:
	// joined [ann] left [] online 1
	// joined [] left [ann] online 0
}

func ExampleAggregator_CountEach() {
	agg, stop := exampleAggregator()
	defer stop()
	ctx := context.Background()
	_ = agg.MarkBatch(aggregator.Marks{Event: "course:1", IDs: []string{"ann", "bob"}}, aggregator.Marks{Event: "course:2", IDs: []string{"ann"}})

	each, _ := agg.CountEach(ctx, aggregator.Last(time.Hour), "course:*", "review")
	fmt.Println(each.Users)

	anyCourse, _ := agg.Matching("course:*")
	together, _ := anyCourse.Count(ctx, aggregator.Last(time.Hour))
	fmt.Println(together.Users)
	// Output:
	// map[course:1:2 course:2:1 review:0]
	// 2
}

func ExampleAggregator_Series() {
	agg, stop := exampleAggregator()
	defer stop()
	_ = agg.MarkBatch(aggregator.Marks{At: march(2), IDs: []string{"1", "2"}}, aggregator.Marks{At: march(4), IDs: []string{"1"}})

	dau, _ := agg.Series(context.Background(), aggregator.Between(march(2), march(4)), aggregator.Day)
	for _, point := range dau.Points {
		fmt.Println(point.From.Format(time.DateOnly), point.Users)
	}
	// Output:
	// 2026-03-02 2
	// 2026-03-03 0
	// 2026-03-04 1
}

func ExampleAggregator_Retention() {
	agg, stop := exampleAggregator()
	defer stop()
	_ = agg.MarkBatch(aggregator.Marks{At: march(2), IDs: []string{"1", "2"}}, aggregator.Marks{At: march(3), IDs: []string{"1", "3"}})

	table, _ := agg.Retention(context.Background(), aggregator.Between(march(2), march(3)), aggregator.RetentionOptions{OnlyNew: true})
	for _, cohort := range table.Cohorts {
		fmt.Println(cohort.From.Format(time.DateOnly), cohort.Size, cohort.Returned)
	}
	fmt.Println(table.Curve())
	// Output:
	// 2026-03-02 2 [2 1]
	// 2026-03-03 1 [1]
	// [1 0.5]
}

func ExampleAggregator_LastSeen() {
	agg, stop := exampleAggregator()
	defer stop()
	_ = agg.MarkStringAt("ann", march(2))

	sightings, _ := agg.LastSeen(context.Background(), aggregator.Period("all"), []string{"ann", "bob"})
	for id, seen := range sightings.Seen {
		fmt.Println(id, seen.At.Format(time.DateOnly), seen.Precision)
	}
	// Output: ann 2026-03-02 day
}

func ExampleSet_AndNot() {
	agg, stop := exampleAggregator()
	defer stop()
	ctx := context.Background()
	reviews, _ := agg.Event("review")
	_ = agg.MarkBatch(aggregator.Marks{IDs: []string{"ann", "bob"}})
	_ = reviews.MarkString("ann")

	online, _ := agg.Active(ctx, aggregator.Last(time.Hour))
	reviewed, _ := reviews.Active(ctx, aggregator.Last(time.Hour))
	idle, _ := online.AndNot(ctx, reviewed)
	for id, err := range idle.IDs(ctx) {
		fmt.Println(id, err)
	}
	// Output: bob <nil>
}

func ExampleAggregator_Forget() {
	agg, stop := exampleAggregator()
	defer stop()
	ctx := context.Background()
	_ = agg.MarkString("ann")

	fmt.Println(agg.Forget(ctx, "ann"))
	fmt.Println(agg.IsActive(ctx, aggregator.Period("all"), "ann"))
	// Output:
	// <nil>
	// false <nil>
}

func ExampleAggregator_Activity() {
	agg, stop := exampleAggregator()
	defer stop()
	for _, day := range []int{2, 3, 4, 6, 7} {
		_ = agg.MarkStringAt("ann", march(day))
	}

	activity, err := agg.Activity(context.Background(), aggregator.Between(march(1), march(7)), aggregator.Day, "ann")
	fmt.Println(len(activity.Active), activity.Streak, activity.LongestStreak, err)
	// Output: 5 2 3 <nil>
}

func ExampleAggregator_ActivityIn() {
	agg, stop := exampleAggregator()
	defer stop()
	zone, _ := time.LoadLocation("Pacific/Kiritimati") // the user's, which is 14 hours ahead of UTC
	now := time.Now().In(zone)
	for ago := range 3 {
		_ = agg.MarkStringOn("ann", now.AddDate(0, 0, -ago))
	}

	activity, err := agg.ActivityIn(context.Background(), aggregator.Window{}, aggregator.Day, "ann", zone)
	fmt.Println(activity.Streak, err)
	// Output: 3 <nil>
}

func ExampleWindow_AtLeast() {
	agg, stop := exampleAggregator()
	defer stop()
	for id, days := range map[string][]int{"ann": {2, 3, 4, 6, 7}, "bob": {2, 3, 4, 6, 7, 9}, "eve": {2, 8}} {
		for _, day := range days {
			_ = agg.MarkStringAt(id, march(day))
		}
	}

	// Regulars of one week who did not come on the Monday after it.
	remind, err := agg.Segment(context.Background(), aggregator.Segment{
		All:  []aggregator.Term{{Window: aggregator.Period("2026-W10").AtLeast(5, aggregator.Day)}},
		None: []aggregator.Term{{Window: aggregator.Period("2026-03-09")}},
	}, aggregator.Paging{})
	fmt.Println(remind.IDs, err)
	// Output: [ann] <nil>
}

func ExampleAggregator_Lifecycle() {
	agg, stop := exampleAggregator()
	defer stop()
	for day, ids := range map[int][]string{1: {"ann", "bob"}, 2: {"ann", "eve"}, 3: {"bob"}} {
		_ = agg.MarkBatch(aggregator.Marks{IDs: ids, At: march(day)})
	}

	lifecycle, _ := agg.Lifecycle(context.Background(), aggregator.Between(march(2), march(3)), aggregator.Day)
	for _, p := range lifecycle.Points {
		fmt.Println(p.From.Format(time.DateOnly), p.New, p.Returning, p.Resurrected, p.Dormant)
	}
	// Output:
	// 2026-03-02 1 1 0 1
	// 2026-03-03 0 0 1 2
}
