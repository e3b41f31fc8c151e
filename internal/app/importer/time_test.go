package importer_test

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/rollcall/rollcall/internal/app/importer"
)

// readableTimes are all 2026-01-02 15:04:05 UTC.
var readableTimes = map[string]struct{}{
	"2026-01-02T15:04:05Z": {}, "2026-01-02t15:04:05z": {}, "2026-01-02T20:49:05+05:45": {},
	"2026-01-02 15:04:05": {}, "2026-01-02T15:04:05": {}, "2026/1/2 3:04:05 pm": {},
	"2026-01-02 10:04:05-05": {}, "2026-01-02 16:04:05+0100": {}, "2026-01-02 15:04:05.000 UTC": {},
	"2026-01-02 16:04:05 +0100 CET": {}, "20260102T150405Z": {}, "Fri, 02 Jan 2026 15:04:05 GMT": {},
	"1767366245": {}, "1767366245.25": {}, "1.767366245E+09": {},
	"1767366245123": {}, "1767366245123456": {}, "1767366245123456789": {},
}

func expectTime(t *testing.T, written, format, zone, want string) {
	t.Helper()
	with := options()
	var err error
	with.Namespace.Calendar.Zone, err = time.LoadLocation(zone)
	if err != nil {
		t.Fatal(err)
	}
	with.Zone = with.Namespace.Calendar.Zone
	if err := with.TimeFormat.UnmarshalText([]byte(format)); err != nil {
		t.Fatal(err)
	}
	if got := readText(header+`1,"`+written+`"`, with); !strings.Contains(got, want) {
		t.Errorf("%q with format %q in %s gave %q, want %q", written, format, zone, got, want)
	}
}

func TestTimesThatNeedNoFormat(t *testing.T) {
	for written := range readableTimes {
		expectTime(t, written, "", "UTC", "1@2026-01-02 15:04:05")
	}
	expectTime(t, "02/01/2026 11:30:00 p.\u00A0m.", "%d/%m/%Y", "UTC", "1@2026-01-02 23:30:00")
	expectTime(t, "2026-01-02 23:30:00 America/Los_Angeles", "", "UTC", "not an offset")
	expectTime(t, "2 Jan 2026", "", "Asia/Kathmandu", "1@2026-01-01 18:15:00")
	expectTime(t, "2026-01-02 12:30 AM", "", "UTC", "1@2026-01-02 00:30:00")
	expectTime(t, "2025-12-31T23:59:60Z", "", "UTC", "1@2025-12-31 23:59:59")
}

func TestAmbiguousTimesAreRefusedWithTheCure(t *testing.T) {
	for written, want := range map[string]string{
		"03/04/2026":              "'%d/%m/%Y' or '%m/%d/%Y'",
		"13.04.26 10:00":          "'%d.%m.%y'",
		"26-01-02":                "is ambiguous",
		"20260102":                "--time-format %Y%m%d for",
		"2026010215":              "--time-format %Y%m%d%H for",
		"202601021504":            "--time-format %Y%m%d%H%M for",
		"260102150405":            "is not Unix seconds",
		"0":                       "is not Unix seconds",
		"46024.63":                "day number",
		"1.76737E+09":             "rounded",
		"2026-02-30":              "not a real date",
		"2026-01-02 25:00":        "no real time of day",
		"2026-01-02 15:04:05 CST": "abbreviation",
	} {
		expectTime(t, written, "", "UTC", want)
	}
}

func TestDaylightSaving(t *testing.T) {
	const newYork = "America/New_York"
	expectTime(t, "2026-03-08 01:59:00", "", newYork, "1@2026-03-08 06:59:00")
	expectTime(t, "2026-03-08 02:30:00", "", newYork, "does not exist")
	expectTime(t, "2026-03-08 03:00:00", "", newYork, "1@2026-03-08 07:00:00")
	expectTime(t, "2026-11-01 01:30:00", "", newYork, "2026-11-01T01:30:00-04:00 or 2026-11-01T01:30:00-05:00")
	// Only the day is kept of last year's repeated hour, so both readings give the same answers.
	expectTime(t, "2025-11-02 01:30:00", "", newYork, "1@2025-11-02 05:30:00")
	expectTime(t, "2026-09-06", "", "America/Santiago", "1@2026-09-06 04:00:00") // a day without a midnight
}

func TestRepeatedTimeThatStraddlesTheNamespacesMidnightIsRefused(t *testing.T) {
	with := options()
	with.Namespace.Calendar.Zone = time.FixedZone("", -6*60*60)
	var err error
	with.Zone, err = time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	if got := readText(header+"1,2025-11-02 01:30:00", with); !strings.Contains(got, "happened twice") {
		t.Errorf("got %q, want a refusal", got)
	}
}

func TestTimeFormat(t *testing.T) {
	expectTime(t, "03/04/2026", "%d/%m/%Y", "Asia/Tokyo", "1@2026-04-02 15:00:00")
	expectTime(t, "3/4/26 1:05 PM", "%m/%d/%y %I:%M %p", "UTC", "1@2026-03-04 13:05:00")
	expectTime(t, "20260102 10 +0100", "%Y%m%d %H %z", "Asia/Tokyo", "1@2026-01-02 09:00:00")
	expectTime(t, "1767366245", "%s", "Asia/Tokyo", "1@2026-01-02 15:04:05")
	expectTime(t, "31/02/2026", "%d/%m/%Y", "UTC", "not a real date")
	expectTime(t, "03/04/26", "%d/%m/%Y", "UTC", "use %y")
	expectTime(t, "04/13/2026", "%d/%m/%Y", "UTC", "does not fit")

	for _, format := range []string{"2006-01-02", "%d/%m", "%Y-%M-%d", "%F %I:%M", "%F %T %Z"} {
		if new(importer.TimeFormat).UnmarshalText([]byte(format)) == nil {
			t.Errorf("the format %q was accepted", format)
		}
	}
}

func TestOffsetSpelledOutInAFormat(t *testing.T) {
	for zone, want := range map[string]string{
		"Z": "02:00", "z": "02:00", ".000Z": "02:00", " UTC": "02:00", " GMT": "02:00", "+00:00": "02:00", " (utc)": "02:00",
		"+01": "01:00", "-05": "07:00", " -0330": "05:30", " UTC+1": "01:00", " +0100 CET": "01:00",
	} {
		expectTime(t, "2026-01-02T02:00:00"+zone, "%Y-%m-%dT%H:%M:%S"+zone, "Asia/Tokyo", "1@2026-01-02 "+want+":00")
	}
	expectTime(t, "2026-01-02T00:00:00Z", "%FT00:00:00Z", "UTC", "1@2026-01-02 00:00:00")
	expectTime(t, "2026-01-02T00:00:00Z", "%FT00:00:00Z", "Asia/Tokyo", "is a date in another zone")
	expectTime(t, "2026-01-02 at 10-30-00", "%F at %H-%M-00", "Asia/Tokyo", "1@2026-01-02 01:30:00")
}

func TestZoneNamedInAFormatNeedsTimeZone(t *testing.T) {
	for _, name := range []string{"CST", "cst", "ET", "US/Central", "Etc/GMT+6", "GMT Standard Time"} {
		written, format := "2026-01-02 02:00 "+name, "%F %R "+name
		with := options()
		if err := with.TimeFormat.UnmarshalText([]byte(format)); err != nil {
			t.Fatal(err)
		}
		expectOutcomes(t, with, []fileCase{{name, header + "1," + written, "stop", "pass --time-zone"}})
		with.Zone = time.FixedZone("", -6*60*60)
		if got := readText(header+"1,"+written, with); got != "1@2026-01-02 08:00:00" {
			t.Errorf("%q gave %q", written, got)
		}
	}
}

func TestSuggestedFormatReadsTheTime(t *testing.T) {
	for _, clock := range []string{
		" 02:00:00 UTC", " 02:00 utc", "T02:00:00.123Z", " 02:00:00.123456789 GMT", ", 2:00am GMT", " 03:00:00+01:00", " 03:00 GMT+0100 (CET)", " 11:00",
	} {
		written := "02/10/2026" + clock
		suggested := strings.Split(readText(header+`1,"`+written+`"`, options()), "'")[1]
		expectTime(t, written, suggested, "Asia/Tokyo", "1@2026-10-02 02:00:00")
	}
}

func TestFormatThatWouldMisreadIsRefused(t *testing.T) {
	for format, want := range map[string]string{
		"%Y-%m-%d %H:%m:%S": "minutes are %M", "%F %H%m": "month twice", "%Y-%M-%d %H:%m": "minutes are %M",
		"%F %T %H": "hour twice", "%d %F": "day twice", "%s %Y": "year twice",
		"%F %TZ +01:00": "one real offset", "%FT12:00:00Z": "time of day",
	} {
		if err := new(importer.TimeFormat).UnmarshalText([]byte(format)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the format %q gave %v, want %q", format, err, want)
		}
	}
}

func TestUnseenCharactersInATime(t *testing.T) {
	const want = "1@2026-01-02 15:04:05"
	for _, space := range []string{" ", "\u202F", "\u00A0", "\u2009"} {
		expectTime(t, "1/2/2026, 3:04:05"+space+"PM", "%m/%d/%Y, %I:%M:%S %p", "UTC", want)
		expectTime(t, "1/2/2026, 3:04:05"+space+"PM", "%m/%d/%Y, %I:%M:%S\u202F%p", "UTC", want)
		expectTime(t, strings.ReplaceAll("Jan 2, 2026, 3:04:05 PM", " ", space), "", "UTC", want)
	}
	expectTime(t, "\u200E1\u200E/\u200E2\u200E/\u200E2026\u200E \u200E3:04:05 PM", "%m/%d/%Y %r", "UTC", want)
}

func TestClockColumn(t *testing.T) {
	const evening = "1@2026-01-02 11:30:00"
	for _, c := range []struct{ cells, format, want string }{
		{"2026-01-02,19:30:00", "", evening},
		{"2 Jan 2026, 7:30\u202Fpm ", "", evening},
		{"2026-01-02 00:00:00,19:30", "", evening},
		{"2026-01-02,11:30:00.5Z", "", evening},
		{"02/01/2026,19:30", "%d/%m/%Y", evening},
		{"02/01/2026,19.30", "%d/%m/%Y %H.%M", evening},
		{"20260102,1930", "%Y%m%d %H%M", evening},
		{"20260102,130", "%Y%m%d %H%M", "leading zero"},
		{"02/01/2026,19:30", "", "'%d/%m/%Y' or"},
		{"2026-01-02,", "", "lacks its date or its time of day"},
		{"2026-01-02,0.8125", "", "no time of day like"},
		{"2026-01-02,24:30", "", "no real time of day"},
		{"2026-01-02 08:00,19:30", "", "leave out --clock-column"},
		{"1767366245,19:30", "", "leave out --clock-column"},
		{"2026-01-02", "", "is 2, not"},
	} {
		with := options()
		with.Columns.Time, with.Columns.Clock, with.Zone = "date", "time", time.FixedZone("", 8*60*60)
		if err := with.TimeFormat.UnmarshalText([]byte(c.format)); err != nil {
			t.Fatal(err)
		}
		if got := readText("user_id,date,time\n1,"+c.cells, with); !strings.Contains(got, c.want) {
			t.Errorf("%q with format %q gave %q, want %q", c.cells, c.format, got, c.want)
		}
		if c.want == evening {
			date, clock, _ := strings.Cut(c.cells, ",")
			if got := readText(`{"user_id":1,"date":"`+date+`","time":"`+clock+`"}`, with); got != evening {
				t.Errorf("%q in JSON gave %q", c.cells, got)
			}
		}
	}
	expectTime(t, "19:30:00", "", "UTC", "--clock-column")
}

func zoneNamed(t *testing.T, name string) *time.Location {
	t.Helper()
	zone, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

func TestATimeWithoutAnOffsetNeedsAZoneUnlessTheNamespaceIsInUTC(t *testing.T) {
	for name, want := range map[string]string{
		"UTC": "1, 2, 3", "Etc/GMT": "1, 2, 3", "Asia/Shanghai": "1, 2, stop", "Europe/London": "1, 2, stop", "Etc/GMT+8": "1, 2, stop",
	} {
		with := options()
		with.Namespace.Calendar.Zone = zoneNamed(t, name)
		for _, written := range []string{"DAY 03:00:00", "DAYT03:00", "2 Jan 2026 3:00 AM"} {
			steps, messages := outcome(strings.ReplaceAll(header+"1,DAY\n2,DAYT03:00Z\n3,"+written, "DAY", "2026-01-02"), with)
			if steps != want || (messages != "" && !strings.Contains(messages, "line 4: the time")) || (messages != "" && !strings.Contains(messages, "--time-zone UTC")) {
				t.Errorf("%q in %s gave %q and %q, want %q", written, name, steps, messages, want)
			}
		}
	}
}

func TestABareDateInAnotherZoneStops(t *testing.T) {
	with := options()
	for _, name := range []string{"Asia/Shanghai", "America/Los_Angeles"} {
		with.Zone = zoneNamed(t, name)
		expectOutcomes(t, with, []fileCase{
			{name, header + "1,DAY\n2,DAY\n", "stop", "--clock-column"},
			{name + " in JSON", `{"user_id":1,"time":"DAY"}`, "stop", "--clock-column"},
			{name + " with a time of day", header + "1,DAY 01:00\n", "1", ""},
		})
	}
	with.Zone, with.Namespace.Calendar.Zone = zoneNamed(t, "Europe/Paris"), zoneNamed(t, "Europe/Berlin")
	expectOutcomes(t, with, []fileCase{{"the same days under another name", header + "1,DAY\n", "1", ""}})
	for _, format := range []string{"%F %z", "%F +08:00"} {
		if err := with.TimeFormat.UnmarshalText([]byte(format)); err != nil {
			t.Fatal(err)
		}
		expectOutcomes(t, with, []fileCase{{format, header + "1,DAY +08:00\n", "stop", "--clock-column"}})
	}
}
