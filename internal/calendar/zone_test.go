package calendar_test

import (
	"strings"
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

func TestAZoneIsReadAsMeantOrRefusedWithTheCure(t *testing.T) {
	for name, cure := range map[string]string{
		"+08:00": "UTC+08:00 all year Etc/GMT-8,", "+0800": "Etc/GMT-8,", "UTC+8": "Etc/GMT-8,", "GMT+8": "Etc/GMT-8,", "utc+08": "Etc/GMT-8,",
		"-05:00": "UTC-05:00 all year Etc/GMT+5,", "UTC+05:30": "Asia/Shanghai", "UTC+99": "Asia/Shanghai",
		"EST": "America/New_York", "MST": "America/Denver", "CST": "Asia/Shanghai", "PST": "Asia/Shanghai",
		"Local": "differs between machines", "localtime": "differs between machines",
	} {
		if _, err := calendar.ParseZone(name); err == nil || !strings.Contains(err.Error(), cure) {
			t.Errorf("%s: got %v, want a refusal with %q", name, err, cure)
		}
	}
	for _, name := range []string{"UTC", "GMT", "CET", "EST5EDT", "Etc/GMT+8", "Asia/Shanghai"} {
		if zone, err := calendar.ParseZone(name); err != nil || zone.String() != name {
			t.Errorf("%s: got %v, %v", name, zone, err)
		}
	}
}
