package calendar

import (
	"errors"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/rollcall/rollcall/internal/fault"
)

func in(t testing.TB, name string) Calendar {
	t.Helper()
	zone, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return Calendar{Zone: zone, Keep: DefaultKeep}
}

func at(t testing.TB, text string) time.Time {
	t.Helper()
	instant, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return instant
}

func (c Calendar) format(span Span) string {
	return c.Time(span.Start).Format(time.RFC3339) + " " + c.Time(span.End).Format(time.RFC3339)
}

func TestWindowsAreRoundedOutward(t *testing.T) {
	for _, test := range []struct {
		zone, now, last, from, to, period, want string
		buckets                                 int
	}{
		{"UTC", "2026-03-20T12:00:30Z", "2h", "", "", "", "2026-03-20T10:00:00Z 2026-03-20T12:01:00Z", 3},
		{"UTC", "2026-03-20T12:00:30Z", "150m", "", "", "", "2026-03-20T09:00:00Z 2026-03-20T12:01:00Z", 4},
		{"UTC", "2026-03-20T12:00:00Z", "5m", "", "", "", "2026-03-20T11:55:00Z 2026-03-20T12:01:00Z", 6},
		{"UTC", "2026-03-20T12:30:00Z", "1w2d", "", "", "", "2026-03-11T00:00:00Z 2026-03-20T12:31:00Z", 9 + 12 + 31},
		// The minutes from 10:00 to 10:29 are gone, so the end widens to its hour.
		{"UTC", "2026-03-20T12:30:00Z", "", "2026-03-20T08:00:00Z", "2026-03-20T10:45:00Z", "", "2026-03-20T08:00:00Z 2026-03-20T11:00:00Z", 3},
		{"UTC", "2026-03-20T12:30:00Z", "", "2026-03-20T10:40:00Z", "2026-03-20T10:45:00Z", "", "2026-03-20T10:40:00Z 2026-03-20T10:45:00Z", 5},
		{"UTC", "2026-03-20T12:30:00Z", "", "2026-03-10", "2026-03-12T15:00:00Z", "", "2026-03-10T00:00:00Z 2026-03-13T00:00:00Z", 3},
		{"UTC", "2026-03-20T12:30:00Z", "", "", "", "2026-W01", "2025-12-29T00:00:00Z 2026-01-05T00:00:00Z", 7},
		{"UTC", "2021-03-20T12:30:00Z", "", "", "", "2020-W53", "2020-12-28T00:00:00Z 2021-01-04T00:00:00Z", 7},
		{"UTC", "2026-03-20T12:30:00Z", "", "", "", "2030", "2030-01-01T00:00:00Z 2031-01-01T00:00:00Z", 0},
		{"America/New_York", "2026-03-09T12:00:00Z", "", "", "", "yesterday", "2026-03-08T00:00:00-05:00 2026-03-09T00:00:00-04:00", 1},
		{"Asia/Kathmandu", "2026-03-20T12:00:00Z", "3h", "", "", "", "2026-03-20T14:00:00+05:45 2026-03-20T17:46:00+05:45", 3 + 46},
		{"America/Santiago", "2026-09-10T12:00:00Z", "", "", "", "2026-09-06", "2026-09-06T01:00:00-03:00 2026-09-07T00:00:00-03:00", 1},
		{"America/Havana", "2026-11-10T12:00:00Z", "", "", "", "2026-11-01", "2026-11-01T00:00:00-04:00 2026-11-02T00:00:00-05:00", 1},
	} {
		c := in(t, test.zone)
		window, err := ParseWindow(test.last, test.from, test.to, test.period)
		if err != nil {
			t.Fatal(err)
		}
		cover, err := c.Resolve(window.Widen(), at(t, test.now))
		if got := c.format(cover.Span); err != nil || got != test.want || len(cover.Buckets) != test.buckets {
			t.Errorf("%+v: got %s in %d buckets, %v", test, got, len(cover.Buckets), err)
		}
	}
}

func TestWindowsReachTheLatestDateOnEarth(t *testing.T) {
	c := in(t, "Etc/GMT+12")
	now := at(t, "2026-03-20T22:00:00-12:00") // when the 22nd begins in UTC+14
	for period, days := range map[string]int{"all": 403, "2026-03": 22, "2026-03-22": 1} {
		cover, err := c.Resolve(Period(period), now)
		if err != nil || len(cover.Buckets) != days || !cover.HasDay(LatestDate(now)) || (cover.End == Endless) != (period == "all") {
			t.Errorf("%s has %d buckets in %v: %v", period, len(cover.Buckets), cover.Span, err)
		}
	}
}

func TestBadWindowsAreRefused(t *testing.T) {
	for text, kind := range map[[4]string]error{
		{"5m", "", "", "today"}:              fault.ErrBadWindow,
		{"0s", "", "", ""}:                   fault.ErrBadWindow,
		{"-5m", "", "", ""}:                  fault.ErrBadWindow,
		{"5", "", "", ""}:                    fault.ErrBadWindow,
		{"99999999w", "", "", ""}:            fault.ErrBadWindow,
		{"", "", "2026-03-01", ""}:           fault.ErrBadWindow,
		{"", "2026-03-02", "2026-03-02", ""}: fault.ErrBadWindow,
		{"", "2027-01-01", "", ""}:           fault.ErrBadWindow,
		{"", "03/04/2026", "", ""}:           fault.ErrBadWindow,
		{"", "", "", "2025-W53"}:             fault.ErrBadWindow,
		{"", "", "", "2026-02-30"}:           fault.ErrBadWindow,
		{"", "", "", "9999"}:                 fault.ErrBadWindow,
		{"", "", "", "2025"}:                 fault.ErrTooOld,
		{"402d", "", "", ""}:                 fault.ErrTooOld,
		{"", "0001-01-01", "", ""}:           fault.ErrTooOld,
	} {
		window, err := ParseWindow(text[0], text[1], text[2], text[3])
		if err == nil {
			_, err = in(t, "UTC").Resolve(window, at(t, "2026-03-20T12:00:00Z"))
		}
		if !errors.Is(err, kind) {
			t.Errorf("%q: error = %v, want %v", text, err, kind)
		}
	}
}

func TestBucketsNestAndTileAcrossOddClockChanges(t *testing.T) {
	for name, around := range map[string]string{
		"America/New_York":    "2025-11-02T06:00:00Z",
		"Australia/Lord_Howe": "2026-04-04T15:00:00Z", // back by 30 minutes
		"America/St_Johns":    "2010-11-07T02:31:00Z", // back across midnight
		"America/Sao_Paulo":   "2018-02-18T02:00:00Z",
		"Pacific/Apia":        "2011-12-30T10:00:00Z", // a day that never was
		"Pacific/Chatham":     "2026-09-26T14:00:00Z",
		"Africa/Monrovia":     "1972-01-07T00:44:00Z", // an offset with seconds
	} {
		c, middle := in(t, name), at(t, around).Unix()
		previous := c.Buckets(middle - 50*hour)
		for instant := middle - 50*hour; instant < middle+50*hour; instant += minute {
			buckets := c.Buckets(instant)
			for tier, bucket := range buckets {
				nested := tier == 0 || (bucket.Start <= buckets[tier-1].Start && buckets[tier-1].End <= bucket.End)
				tiled := bucket == previous[tier] || (bucket.Start == instant && previous[tier].End == instant)
				if !bucket.Holds(instant) || !nested || !tiled {
					t.Fatalf("%s at %v: %v is %s after %s", name, c.Time(instant), Tier(tier), c.format(bucket.Span), c.format(previous[tier].Span))
				}
			}
			previous = buckets
		}
	}
}

func TestACoverIsKeptWholeAndHoldsItsWindow(t *testing.T) {
	calendars := []Calendar{in(t, "UTC"), in(t, "America/New_York"), in(t, "Asia/Kathmandu"), in(t, "Australia/Lord_Howe")}
	year := at(t, "2026-01-01T00:00:00Z")
	random := rand.New(rand.NewPCG(1, 1))
	upTo := func(limit time.Duration) time.Duration { return 1 + time.Duration(random.Int64N(int64(limit))) }
	for range 3000 {
		c := calendars[random.IntN(len(calendars))]
		for tier, keep := 0, time.Duration(0); tier < len(c.Keep); tier++ {
			keep += time.Minute + upTo(time.Hour<<random.IntN(7)).Truncate(time.Minute)
			c.Keep[tier] = keep
		}
		now := year.Add(upTo(365 * day))
		from := now.Add(-upTo(c.Keep[random.IntN(len(c.Keep))]))
		to := from.Add(upTo(now.Sub(from)))
		cover, err := c.Resolve(Between(from, to).Widen(), now)
		if err != nil || c.Time(cover.Start).After(from) || c.Time(cover.End).Before(to) {
			t.Fatalf("%v to %v gave %s, %v", from, to, c.format(cover.Span), err)
		}
		next := cover.Start
		for _, bucket := range cover.Buckets {
			if bucket.Start != next || !c.Time(bucket.End).After(now.Add(-c.Keep[bucket.Tier])) {
				t.Fatalf("%s is out of place or has expired", c.format(bucket.Span))
			}
			next = bucket.End
		}
		if next != cover.End {
			t.Fatalf("the buckets of %s end at %v", c.format(cover.Span), c.Time(next))
		}

		asked, covered := to.Sub(from), time.Duration(cover.End-cover.Start)*time.Second
		_, err = c.Resolve(Between(from, to), now)
		if tooWide := 4*covered > 5*asked && covered > asked+2*time.Minute; errors.Is(err, fault.ErrBadWindow) != tooWide {
			t.Fatalf("%v to %v would cover %s, and gave %v", from, to, c.format(cover.Span), err)
		}
		if err != nil {
			wantExactSuggestions(t, c, now, err)
		}
	}
}

var suggestion = regexp.MustCompile(`from=(\S+) to=([^\s,]+)`)

// wantExactSuggestions wants a refusal to name windows that need no rounding at all.
func wantExactSuggestions(t *testing.T, c Calendar, now time.Time, refusal error) {
	t.Helper()
	suggestions := suggestion.FindAllStringSubmatch(refusal.Error(), -1)
	if len(suggestions) == 0 {
		t.Fatalf("%q names no window", refusal)
	}
	for _, edges := range suggestions {
		cover, err := c.Resolve(Between(at(t, edges[1]), at(t, edges[2])), now)
		if err != nil || c.format(cover.Span) != edges[1]+" "+edges[2] {
			t.Fatalf("after %q, %s gave %s, %v", refusal, edges[0], c.format(cover.Span), err)
		}
	}
}

func TestAWindowMayGrowByAQuarterOrByTwoMinutes(t *testing.T) {
	for _, test := range []struct{ from, to, advice string }{
		{"2026-03-20T12:10:59Z", "2026-03-20T12:11:01Z", ""},
		{"2026-03-20T08:12:00Z", "2026-03-20T09:00:00Z", ""},
		{"2026-03-20T08:12:01Z", "2026-03-20T09:00:00Z", "ask for the wider from=2026-03-20T08:00:00Z to=2026-03-20T09:00:00Z,"},
		{"2026-03-20T07:55:00Z", "2026-03-20T09:05:00Z", "nearest window, from=2026-03-20T08:00:00Z to=2026-03-20T09:00:00Z,"},
		{"2026-03-01T08:00:00Z", "2026-03-05T08:00:00Z", ""},
		{"2026-03-01T08:00:00Z", "2026-03-04T08:00:00Z", "nearest window, from=2026-03-01T00:00:00Z to=2026-03-04T00:00:00Z,"},
		{"2026-03-01T16:00:00Z", "2026-03-02T16:00:00Z", "nearest window, from=2026-03-02T00:00:00Z to=2026-03-03T00:00:00Z,"},
		{"2026-03-20T09:59:00Z", "", ""},
	} {
		window, err := ParseWindow("", test.from, test.to, "")
		if err != nil {
			t.Fatal(err)
		}
		_, err = in(t, "UTC").Resolve(window, at(t, "2026-03-20T12:30:00Z"))
		if (err == nil) != (test.advice == "") || (err != nil && !strings.Contains(err.Error(), test.advice)) {
			t.Errorf("%+v: %v", test, err)
		}
	}
}

func TestDurationsRoundTrip(t *testing.T) {
	for text, want := range map[string]string{"90s": "1m30s", "120m": "2h", "8d": "8d", "1w": "7d", "1.5d": "36h", "1d12h30m": "36h30m", "10000d": "10000d"} {
		d, err := ParseDuration(text)
		if got := FormatDuration(d); err != nil || got != want {
			t.Errorf("%s became %s, %v; want %s", text, got, err, want)
		}
	}
}

func FuzzWindow(f *testing.F) {
	f.Add("2h", "", "", "")
	f.Add("1w2.5d", "", "", "")
	f.Add("", "2026-03-08", "2026-03-09T04:30:00.5+05:45", "")
	f.Add("", "2026-03-08", "9999-12-31T23:59:59-23:00", "")
	f.Add("", "", "", "2026-W10")
	f.Add("", "", "", "0000-W01")
	c, now := in(f, "America/New_York"), at(f, "2026-03-20T12:00:30Z")
	f.Fuzz(func(t *testing.T, last, from, to, period string) {
		window, err := ParseWindow(last, from, to, period)
		if err == nil && window != (Window{}) {
			var cover Cover
			cover, err = c.Resolve(window, now)
			if err == nil {
				if _, err := c.Resume(cover.Span, now); err != nil {
					t.Fatalf("%s cannot be resumed: %v", c.format(cover.Span), err)
				}
			}
		}
		if err != nil && !errors.Is(err, fault.ErrBadWindow) && !errors.Is(err, fault.ErrTooOld) {
			t.Fatalf("an error of no kind: %v", err)
		}
	})
}
