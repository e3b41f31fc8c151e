package calendar_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/rollcall/rollcall/internal/calendar"
)

func TestZonesAreComparedByTheirRules(t *testing.T) {
	for _, test := range []struct {
		a, b string
		same bool
	}{
		{"UTC", "Etc/UTC", true},
		{"Asia/Calcutta", "Asia/Kolkata", true},
		{"US/Pacific", "America/Los_Angeles", true},
		{"Europe/Kiev", "Europe/Kyiv", true},
		{"UTC", "Europe/London", false},              // the same in winter
		{"America/Denver", "America/Phoenix", false}, // likewise
		{"Asia/Colombo", "Asia/Kolkata", false},      // the same since 2006
		{"Etc/GMT+8", "Etc/GMT-8", false},
	} {
		a, errA := time.LoadLocation(test.a)
		b, errB := time.LoadLocation(test.b)
		if errA != nil || errB != nil {
			t.Fatal(errA, errB)
		}
		if calendar.SameZone(a, b) != test.same || calendar.SameZone(b, a) != test.same {
			t.Errorf("%s and %s: want same = %v", a, b, test.same)
		}
	}
}

func TestAZoneIsDescribedWithItsOffset(t *testing.T) {
	july := time.Date(2026, 7, 1, 0, 0, 0, 0, time.UTC)
	for name, want := range map[string]string{
		"UTC":              "UTC",
		"Etc/GMT+8":        "Etc/GMT+8 (UTC-08:00)",
		"Etc/GMT-8":        "Etc/GMT-8 (UTC+08:00)",
		"Asia/Kolkata":     "Asia/Kolkata (UTC+05:30)",
		"America/New_York": "America/New_York (UTC-04:00)",
	} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		if got := calendar.DescribeZone(zone, july); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
