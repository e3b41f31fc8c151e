package aggregator_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

var (
	farEast = time.FixedZone("UTC+14", 14*60*60)
	farWest = time.FixedZone("UTC-12", -12*60*60)
	// threeDates is a time at which UTC-12, UTC and UTC+14 each have a date of their own.
	// It is yesterday, so that the slower of the two clocks is the test's at any hour.
	threeDates = rig.Noon.Add(-day - 90*time.Minute)
	datesKeep  = aggregator.Keep{Minutes: 10 * time.Minute, Hours: 2 * time.Hour, Days: 5 * day}
)

// datesNamespace is at threeDates, in the zone of a name.
func datesNamespace(t testing.TB, on redistest.Redis, zoneName string) *rig.Namespace {
	t.Helper()
	return rig.New(t, on, rig.Config{Now: threeDates, Zone: testkit.Get(time.LoadLocation(zoneName))(t), Keep: datesKeep})
}

func markOn(t testing.TB, p *rig.Process, event string, date time.Time, ids ...string) {
	t.Helper()
	testkit.Must(t, p.MarkBatch(aggregator.Marks{Event: event, On: date, IDs: ids}))
}

// wantStoredOn checks a date's users in Redis, through a new process whose clock is far enough on for every day to have begun.
func wantStoredOn(t testing.TB, ns *rig.Namespace, event string, date time.Time, want ...string) {
	t.Helper()
	_, later := clockAt(t, threeDates.Add(2*day).Format(time.RFC3339))
	reader := rig.Start(t, ns.Redis.Connect(), ns.Options(later)...)
	defer reader.Kill()
	cal := calendar.Calendar{Zone: testkit.Get(reader.Settings(ctx))(t).Zone}
	bucket := cal.Day(calendar.DateOf(date))
	window := aggregator.Between(cal.Time(bucket.Start), cal.Time(bucket.End))
	rig.WantUsers(t, reader.In(event), window, want...)
	if warnings := rig.Warnings(t, reader.In(event), window); slices.Contains(warnings, "data_lost") {
		t.Errorf("the answer for %v warns %v", date, warnings)
	}
}

func dayName(date time.Time) string { return "d" + date.Format("20060102") }

// markThreeDates gives each running date a busy page, a user in sheets and a name, and returns the users of each zone.
func markThreeDates(t testing.TB, p *rig.Process, event string) map[*time.Location][]string {
	t.Helper()
	users := map[*time.Location][]string{}
	for i, zone := range []*time.Location{farWest, time.UTC, farEast} {
		users[zone] = slices.Concat(rig.Crowd(i*2000), testkit.Numbers(5_000_000+i, 1), []string{"ann", "in " + zone.String()})
		markOn(t, p, event, threeDates.In(zone), users[zone]...)
	}
	return users
}

func TestAMarkForADateGoesIntoThatDayAlone(t *testing.T) {
	t.Parallel()
	for _, zoneName := range []string{"Pacific/Pago_Pago", "Pacific/Kiritimati"} {
		t.Run(zoneName, func(t *testing.T) {
			redistest.Each(t, func(t *testing.T, s *redistest.Server) {
				ns := datesNamespace(t, s, zoneName)
				p := ns.Start()
				users := markThreeDates(t, p, "studied")
				testkit.Must(t, p.MarkOn(7, threeDates.In(farEast)))
				testkit.Must(t, p.MarkStringOn("bob", threeDates.In(farEast)))
				testkit.Must(t, p.Flush(ctx))
				wantStoredOn(t, ns, "active", threeDates.In(farEast), "7", "bob")
				wantStoredOn(t, ns, "active", threeDates)

				ns.Fold()
				for zone, want := range users {
					wantStoredOn(t, ns, "studied", threeDates.In(zone), want...)
				}
				cal := calendar.Calendar{Zone: testkit.Get(p.Settings(ctx))(t).Zone}
				for _, key := range bucketKeys(t, ns.Client) {
					date, isDay := calendar.ParseDigits(strings.TrimPrefix(strings.Split(key, ":")[3], "d"))
					if !isDay {
						t.Fatalf("%s is no day's key", key)
					}
					want := cal.Time(cal.EndOf(date)).Add(datesKeep.Days + calendar.Grace).Sub(threeDates)
					if ttl := ns.Client.TTL(ctx, key).Val(); (ttl - want).Abs() > 5*time.Minute {
						t.Errorf("%s has a TTL of %v, want %v", key, ttl, want)
					}
				}
			})
		})
	}
}

func TestADateAndTheMinuteOfItsMidnightAreKeptApart(t *testing.T) {
	t.Parallel()
	midnight := threeDates.Truncate(day)
	ns := rig.New(t, redistest.Mini(t), rig.Config{Now: midnight, Zone: testkit.Get(time.LoadLocation("America/Los_Angeles"))(t)})
	p := ns.Start()
	p.Hook.CutAll()
	for _, id := range []int64{1, 2} { // each failed flush merges what is pending
		testkit.Must(t, p.Mark(id))
		testkit.Must(t, p.MarkOn(id, midnight))
		testkit.Must(t, p.MarkOn(10+id, midnight))
		testkit.Must(t, p.Mark(20+id))
		testkit.WantError(t, p.Flush(ctx), aggregator.ErrUnavailable)
	}
	p.Hook.Clear()
	redistest.Eventually(t, time.Minute, func() error { return p.Flush(ctx) })
	rig.WantUsers(t, ns.Reader(), aggregator.Last(time.Minute), "1", "2", "21", "22")
	wantStoredOn(t, ns, "active", midnight, "1", "2", "11", "12")
}

func TestADateMustHaveBegunSomewhereAndStillBeKept(t *testing.T) {
	t.Parallel()
	now := at(t, "2026-03-20T09:59:59Z")
	ns := rig.New(t, redistest.Mini(t), rig.Config{Now: now, Keep: datesKeep})
	p := ns.Start()
	testkit.Get(p.Settings(ctx))(t)
	ways := []func(date time.Time) error{
		func(date time.Time) error { return p.MarkOn(1, date) },
		func(date time.Time) error { return p.In("studied").MarkStringOn("ann", date) },
		func(date time.Time) error {
			return p.MarkBatchSync(ctx, aggregator.Marks{On: date, IDs: []string{"2"}})
		},
	}
	for _, mark := range ways {
		testkit.Must(t, mark(now.Add(14*time.Hour)))
		testkit.Must(t, mark(at(t, "2026-03-15T00:00:00+14:00")))
		testkit.WantError(t, mark(now.Add(day)), aggregator.ErrInFuture, "2026-03-21 has not begun", "2026-03-20")
		testkit.WantError(t, mark(now.AddDate(500_000, 0, 0)), aggregator.ErrInFuture, "502026-03-20")
		testkit.WantError(t, mark(at(t, "2026-03-14T23:59:00-12:00")), aggregator.ErrTooOld, "2026-03-14", "2026-03-15", "--keep-days")
	}
	testkit.WantError(t, p.MarkOn(1, time.Time{}), aggregator.ErrTooOld, "zero time")
	testkit.WantError(t, p.MarkStringOn("", now), aggregator.ErrBadID)
	testkit.WantError(t, testkit.Get(p.Except("staff"))(t).MarkOn(1, now), aggregator.ErrBadRequest)
	testkit.WantError(t, p.In("course:*").MarkOn(1, now), aggregator.ErrBadRequest)
	testkit.WantError(t, p.MarkBatch(aggregator.Marks{At: now, On: now, IDs: []string{"1"}}), aggregator.ErrBadRequest, "only one")
	testkit.Must(t, p.MarkStringOn("undefined", now))
	if refused := p.Stats().Refused; refused.InFuture != 6 || refused.TooOld != 4 || refused.BadID != 2 {
		t.Errorf("refused = %+v", refused)
	}

	ns.Advance(time.Second)
	for _, mark := range ways {
		testkit.Must(t, mark(now.Add(day)))
	}
}

func TestARepeatMarkForADateIsFree(t *testing.T) {
	ns := datesNamespace(t, redistest.Mini(t), "Asia/Shanghai")
	p := ns.Start()
	dates := []time.Time{threeDates.In(farWest), threeDates, threeDates.In(farEast), threeDates.Add(-3 * day)}
	for _, name := range []string{aggregator.DefaultEvent, "studied"} {
		event := p.In(name)
		markAll := func() {
			for _, date := range dates {
				for _, id := range []int64{42, -1, 1 << 60} {
					testkit.Must(t, event.MarkOn(id, date))
				}
				for _, id := range []string{"43", "ann", "3f2504e0-4f89-41d3-9a0c-0305e82c3301"} {
					testkit.Must(t, event.MarkStringOn(id, date))
				}
			}
		}
		markAll()
		if pending := p.Stats().PendingMarks; pending != 24 {
			t.Errorf("%d marks of %s are pending, want 6 for each of 4 dates", pending, name)
		}
		testkit.Must(t, p.Flush(ctx))
		allocations := testing.AllocsPerRun(1000, markAll)
		markOn(t, p, name, dates[0], "42", "ann")
		if pending := p.Stats().PendingMarks; allocations > 0 || pending > 0 {
			t.Errorf("repeats in %s: %v allocations and %d new marks", name, allocations, pending)
		}
	}
}

func TestADateThatRunsElsewhereIsWrittenAsToAnOpenDay(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		// The date has been over in Shanghai for 18 hours, and UTC-12 has 90 minutes of it left.
		ns := datesNamespace(t, s, "Asia/Shanghai")
		p, packer, date := ns.Start(), ns.CompactorOn(ns.Client), threeDates.In(farWest)
		plain, packed := ns.Prefix+":{i0}:plain:"+dayName(date)+":0:studied", ns.Prefix+":{i0}:packed:"+dayName(date)+":0:studied"
		ns.Deliver(p, "studied", day, rig.Crowd(0)...)
		before := testkit.Get(ns.Client.Get(ctx, packed).Result())(t)

		for _, id := range []string{"5000", "5001"} {
			markOn(t, p, "studied", date, id)
			testkit.Must(t, p.Flush(ctx))
			testkit.Must(t, packer.Pack(ctx))
			ns.Pass(45 * time.Minute)
		}
		if ns.Client.Get(ctx, packed).Val() != before || ns.Client.BitCount(ctx, plain, nil).Val() != 2 {
			t.Errorf("the packed page was rewritten, or the plain one lacks the marks: %v", bucketKeys(t, ns.Client))
		}

		ns.Pass(calendar.CloseAfter)
		testkit.Must(t, packer.Pack(ctx))
		markOn(t, p, "studied", date, "5002")
		testkit.Must(t, p.Flush(ctx))
		if ns.Client.Exists(ctx, plain).Val() != 0 {
			t.Error("the page is plain though the date has ended everywhere")
		}
		wantStoredOn(t, ns, "studied", date, append(rig.Crowd(0), "5000", "5001", "5002")...)
	})
}

func TestMarksForARunningDateLeaveMonthSummariesAlone(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	now := at(t, "2026-03-20T10:30:00Z")
	ns, p := rig.NewMonths(t, redistest.Real(t), now)
	lists := func() map[string]string { return ns.Client.HGetAll(ctx, ns.Prefix+":{i0}:summaries").Val() }
	const field = "202603:0:active"
	before := lists()[field]

	markOn(t, p, "active", now.In(farWest), rig.Crowd(500_000)...)
	markOn(t, p, "course:1", now.In(farWest), "600000")
	testkit.Must(t, p.Flush(ctx))
	ns.Summarize()
	if after := lists()[field]; before == "" || after != before {
		t.Errorf("the month's summary went from %q to %q", before, after)
	}
	ns.Model.Add("active", now.Add(-day), rig.Crowd(500_000)...)
	ns.Model.Add("course:1", now.Add(-day), "600000")
	ns.WantMonths([]string{"500000", "600000"}, ns.Reader())
}

func TestErasesAndDropsGoByWhenAMarkForADateWasMade(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		ns := datesNamespace(t, s, "Pacific/Pago_Pago")
		p, eraser := ns.Start(), ns.Start()
		users := markThreeDates(t, p, "studied")
		markThreeDates(t, p, "dropped")
		testkit.Must(t, p.Flush(ctx))
		for zone := range users {
			markOn(t, p, "studied", threeDates.In(zone), "pending")
			markOn(t, p, "dropped", threeDates.In(zone), "9999")
		}

		erased := []string{"ann", "pending", "4000", "5000002"}
		testkit.Must(t, eraser.ForgetMany(ctx, erased))
		testkit.Must(t, eraser.DropEvent(ctx, "dropped"))
		testkit.Must(t, p.Flush(ctx))
		if keys := ns.Keys("*:dropped"); slices.ContainsFunc(keys, func(key string) bool { return !strings.Contains(key, "pages") }) {
			t.Errorf("the drop has left %v", keys)
		}
		for zone, marked := range users {
			wantStoredOn(t, ns, "*", threeDates.In(zone), testkit.Without(marked, erased)...)
		}

		// A later mark is neither a repeat nor void, though its date began before the erase.
		redistest.Eventually(t, time.Minute, func() error {
			testkit.Must(t, p.In("studied").MarkStringOn("ann", threeDates.In(farWest)))
			testkit.Must(t, p.Flush(ctx))
			ids, err := ns.Reader().Users(ctx, "studied", aggregator.Period("today"))
			testkit.Must(t, err)
			return testkit.SameUsers(ids, users[farWest])
		})
	})
}

func TestDaysAheadOfTheZoneAreFoundWithoutTheRegistryAndFollowTheRetention(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		// Tomorrow's date keeps Redis's own clock from covering the day.
		ns := rig.New(t, s, rig.Config{Now: threeDates.Add(2 * day), Zone: testkit.Get(time.LoadLocation("Etc/GMT+12"))(t), Keep: datesKeep})
		p, date := ns.Start(), ns.Now().In(farEast)
		markOn(t, p, "studied", date, rig.Crowd(0)...)
		testkit.Must(t, p.Flush(ctx))
		key := ns.Prefix + ":{i0}:plain:" + dayName(date) + ":0:studied"
		before := ns.Client.TTL(ctx, key).Val()

		testkit.Must(t, ns.Client.Del(ctx, ns.Prefix+":{meta}:pages:studied").Err())
		testkit.Get(ns.Start().In("studied").Count(ctx, allKept))(t)
		if days := ns.Client.HGet(ctx, ns.Prefix+":{meta}:pages:studied", "i0:0").Val(); !strings.HasSuffix(days, date.Format("20060102")) {
			t.Errorf("the rebuilt registry has the days %q, want them to reach %v", days, date)
		}

		testkit.Get(p.SetKeep(ctx, aggregator.Keep{Days: 30 * day}, false))(t)
		if gained := ns.Client.TTL(ctx, key).Val() - before; gained < 24*day {
			t.Errorf("the TTL has gained %v from 25 more days", gained)
		}
	})
}

func TestMarksForADateComeThroughTheSpool(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		ns, dir := datesNamespace(t, s, "Asia/Shanghai"), t.TempDir()
		// This process never learns the namespace's zone.
		rdb, _ := cutOff(s)
		first := rig.Start(t, rdb, rig.WithClock(ns.Clock), aggregator.WithSpool(dir))
		users := markThreeDates(t, first, "studied")
		testkit.Must(t, first.Close(ctx))
		if file := testkit.Get(os.ReadFile(spoolFiles(t, dir)[0]))(t); !strings.Contains(string(file), `"format":2`) {
			t.Errorf("the spool begins %.60q", file)
		}
		testkit.Must(t, ns.Start().Forget(ctx, "ann"))

		testkit.Must(t, ns.Start(aggregator.WithSpool(dir)).Flush(ctx))
		for zone, marked := range users {
			wantStoredOn(t, ns, "studied", threeDates.In(zone), testkit.Without(marked, []string{"ann"})...)
		}
		rig.WantUsers(t, ns.Reader().In("studied"), aggregator.Last(time.Hour))
	})
}

func TestMarksForADateComeThroughABackup(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		source := datesNamespace(t, s, "Pacific/Pago_Pago")
		p := source.Start()
		users := markThreeDates(t, p, "studied")
		file := backupOf(t, p)

		target := datesNamespace(t, s, "Pacific/Pago_Pago")
		target.Prefix = "restored"
		restore(t, target.Start(), file)
		for zone, marked := range users {
			wantStoredOn(t, target, "studied", threeDates.In(zone), marked...)
		}
		if finer := target.Keys("*:[mh]20*"); len(finer) > 0 {
			t.Errorf("the restore has written %v", finer)
		}
	})
}

// In UTC-12, a day can end 50 hours after its first mark, and the erase log is kept for only 48 hours more than days.
func TestABackupThatIsOlderThanTheEraseLogBringsNobodyBack(t *testing.T) {
	t.Parallel()
	server := redistest.Mini(t) // a backup's time is Redis's
	ns := datesNamespace(t, server, "Etc/GMT+12")
	pass := func(d time.Duration) {
		ns.Clock.Advance(d)
		server.Mini.SetTime(ns.Now())
	}
	pass(0)
	p := ns.Start()
	markOn(t, p, "studied", threeDates.In(farEast), "7", "8")
	file := backupOf(t, p)
	pass(time.Minute)
	testkit.Must(t, p.Forget(ctx, "7"))

	pass(datesKeep.Days + 2*day - time.Hour)
	if restored := restore(t, p, file); restored.Marks != 1 || restored.Erased != 1 {
		t.Errorf("while the log has the erase, the restore gives %+v", restored)
	}
	pass(90 * time.Minute)
	testkit.Must(t, p.Forget(ctx, "9")) // which trims the log
	if restored := restore(t, p, file); restored.Marks != 0 || restored.TooOldDays != 2 {
		t.Errorf("once the log has lost the erase, the restore gives %+v", restored)
	}
	rig.WantUsers(t, p.In("studied"), allKept, "8")
}

func TestABackupOfAFullRedisHasThePendingMarksForADate(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	p := datesNamespace(t, server, "Pacific/Pago_Pago").Start()
	testkit.Get(p.Settings(ctx))(t)
	server.Do("CONFIG", "SET", "maxmemory", "1")
	users := markThreeDates(t, p, "studied")
	testkit.WantError(t, p.Flush(ctx), aggregator.ErrUnavailable, "maxmemory")

	target := datesNamespace(t, redistest.Real(t), "Pacific/Pago_Pago")
	restore(t, target.Start(), backupOf(t, p))
	for zone, marked := range users {
		wantStoredOn(t, target, "studied", threeDates.In(zone), marked...)
	}
	if finer := target.Keys("*:[mh]20*"); len(finer) > 0 {
		t.Errorf("the restore has written %v", finer)
	}
}

func TestADayThatHasNotBegunGoesOnTheExpiryListOfARedisThatEvicts(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t, "--maxmemory", "100mb", "--maxmemory-policy", "volatile-lru")
	ns := rig.New(t, server, rig.Config{Now: time.Now(), Zone: testkit.Get(time.LoadLocation("Etc/GMT+12"))(t), Keep: datesKeep})
	p, date := ns.Start(), ns.Now().In(farEast)
	markOn(t, p, "studied", date, rig.Crowd(0)...)
	testkit.Must(t, p.Flush(ctx))

	page := dayName(date) + ":0:studied"
	due := time.Unix(int64(ns.Client.ZScore(ctx, ns.Prefix+":{i0}:expiry", "page:"+page).Val()), 0)
	want := time.Unix(calendar.DateOf(date).EndsEverywhere(), 0).Add(datesKeep.Days + calendar.Grace)
	if ttl := ns.Client.TTL(ctx, ns.Prefix+":{i0}:plain:"+page).Val(); ttl != -1 || due.Sub(want).Abs() > 5*time.Minute {
		t.Errorf("the page has a TTL of %v and is due at %v, want none and %v", ttl, due, want)
	}
}

func TestAMarkForADateThatALimitRefusesMakesItsDayWarn(t *testing.T) {
	t.Parallel()
	ns := datesNamespace(t, redistest.Mini(t), "America/Los_Angeles")
	p := ns.Start(aggregator.WithMaxNames(1), aggregator.WithMaxEvents(1))
	markOn(t, p, "studied", threeDates, "ann")
	testkit.Must(t, p.Flush(ctx))
	warnsOn := func(period string) bool {
		return slices.Contains(rig.Warnings(t, p.In("studied"), aggregator.Period(period)), "refused")
	}

	testkit.WantError(t, p.In("another").MarkOn(1, threeDates), aggregator.ErrLimitExceeded)
	if !warnsOn("today") || warnsOn("yesterday") {
		t.Error("the limit of events should make today warn, and no other day")
	}

	var refusals aggregator.Refusals
	testkit.Must(t, p.MarkPartialSync(ctx, &refusals,
		aggregator.Marks{Event: "studied", On: threeDates.Add(-day), IDs: []string{"1", "bob"}},
		aggregator.Marks{Event: "studied", On: threeDates.Add(3 * day), IDs: []string{"2"}}))
	testkit.Must(t, refusals.Reason(0))
	testkit.WantError(t, refusals.Reason(1), aggregator.ErrLimitExceeded)
	testkit.WantError(t, refusals.Reason(2), aggregator.ErrInFuture)
	if !warnsOn("yesterday") {
		t.Error("the limit of names should make yesterday warn")
	}
}

func TestAMarkForADateStaysOutOfTheBridgesKeys(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		// The date's midnight in UTC is the present minute.
		rdb, now := s.Client(), at(t, "2026-01-02T00:00:20Z")
		_, clock := clockAt(t, now.Format(time.RFC3339))
		p := bridged(t, rdb, clock)
		testkit.Must(t, p.MarkBatchSync(ctx, aggregator.Marks{On: now, IDs: []string{"7"}}))
		if keys := redistest.Keys(t, rdb, "active_users:*"); len(keys) > 0 {
			t.Errorf("the bridge has written %v", keys)
		}
	})
}

// BenchmarkRepeatMarkOn has users of three zones take turns. One op is 100,000 marks.
func BenchmarkRepeatMarkOn(b *testing.B) {
	ids, uuids := benchIDs(), testkit.UUIDs(0, benchUsers)
	var times [3]time.Time
	for i, name := range []string{"Pacific/Pago_Pago", "Europe/Berlin", "Pacific/Kiritimati"} {
		times[i] = time.Now().In(testkit.Get(time.LoadLocation(name))(b))
	}
	p := rig.New(b, redistest.Real(b), rig.Config{Now: times[0]}).Start()
	event := p.In("studied")
	run := func(name string, pass func()) {
		b.Run(name, func(b *testing.B) {
			pass()
			testkit.Must(b, p.Flush(ctx))
			b.ReportAllocs()
			perMark(b, pass)
		})
	}
	run("Mark", func() {
		for _, id := range ids {
			_ = event.Mark(id)
		}
	})
	run("MarkOn", func() {
		for i, id := range ids {
			_ = event.MarkOn(id, times[i%3])
		}
	})
	run("MarkString", func() {
		for _, id := range uuids {
			_ = event.MarkString(id)
		}
	})
	run("MarkStringOn", func() {
		for i, id := range uuids {
			_ = event.MarkStringOn(id, times[i%3])
		}
	})
}
