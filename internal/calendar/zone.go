package calendar

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// SameZone reports whether two zones cut time alike, as two names of one zone do.
// It compares their offsets from 1970 on, since builds of tzdata differ about earlier times.
func SameZone(a, b *time.Location) bool {
	if a.String() == b.String() {
		return true
	}
	end := time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)
	for at := time.Unix(0, 0); at.Before(end); {
		_, offsetA := at.In(a).Zone()
		_, offsetB := at.In(b).Zone()
		if offsetA != offsetB {
			return false
		}
		next := end
		for _, zone := range [...]*time.Location{a, b} {
			if _, change := at.In(zone).ZoneBounds(); !change.IsZero() && change.Before(next) {
				next = change
			}
		}
		if !next.After(at) { // ZoneBounds can end a leap year a day early
			next = at.Add(time.Hour)
		}
		at = next
	}
	return true
}

// DescribeZone gives a zone's name and its offset at an instant, as in "Etc/GMT+8 (UTC-08:00)".
// The name alone can mislead: that one is eight hours west of Greenwich.
func DescribeZone(zone *time.Location, at time.Time) string {
	if zone.String() == "UTC" {
		return "UTC"
	}
	return zone.String() + " (" + Offset(at.In(zone)) + ")"
}

// Offset gives how far t's zone is ahead of UTC at t, as in "UTC-08:00".
func Offset(t time.Time) string { return t.Format("UTC-07:00") }

// withoutDaylightSaving holds the zones that people take for a region's time, with that region and the fixed offset.
var withoutDaylightSaving = map[string]struct{ region, fixed string }{
	"EST": {"America/New_York", "Etc/GMT+5"},
	"MST": {"America/Denver", "Etc/GMT+7"},
}

var offsetName = regexp.MustCompile(`^(?i:UTC|GMT|Etc/GMT|Etc/UTC)? ?([+-])(\d\d?)(?::?(\d\d))?$`)

// zoneName is the form of every IANA name. Text of any other form never becomes a file's path.
var zoneName = regexp.MustCompile(`^[\w+-]{1,32}(/[\w+-]{1,32}){0,3}$`)

// loadedZones spares each request that names a zone the reading of its file. There are about 600 zones.
var loadedZones, _ = lru.New[string, *time.Location](1024) // the only error is for a size below 1

// ParseZone reads the IANA name that a person has typed. It refuses one that is likely to mean something else to them.
func ParseZone(name string) (*time.Location, error) {
	if meant, misleads := withoutDaylightSaving[name]; misleads {
		return nil, fmt.Errorf("%q has no daylight saving time; use %s, which has, or %s for the same offset all year",
			name, meant.region, meant.fixed)
	}
	if name == "Local" || name == "localtime" {
		return nil, fmt.Errorf("%q is not an IANA time zone, and differs between machines; "+
			"name the zone, such as UTC or Asia/Shanghai", name)
	}
	if zone, isLoaded := loadedZones.Get(name); isLoaded {
		return zone, nil
	}
	if zoneName.MatchString(name) {
		if zone, err := time.LoadLocation(name); err == nil {
			loadedZones.Add(name, zone)
			return zone, nil
		}
	}
	return nil, fmt.Errorf("%.64q is not an IANA time zone; use one such as UTC or Asia/Shanghai%s", name, fixedZoneHint(name))
}

// fixedZoneHint names the zone for an offset such as UTC+8, if there is one. Such an offset is not simply
// accepted, since POSIX reads it as west and ISO 8601 as east, and the place may have daylight saving time.
func fixedZoneHint(name string) string {
	match := offsetName.FindStringSubmatch(name)
	if match == nil || (match[3] != "" && match[3] != "00") {
		return ""
	}
	hoursEast, _ := strconv.Atoi(match[1] + match[2])
	zone, err := time.LoadLocation(fmt.Sprintf("Etc/GMT%+d", -hoursEast))
	if err != nil {
		return ""
	}
	return fmt.Sprintf(", or for %s all year %s, whose sign is reversed", Offset(time.Unix(0, 0).In(zone)), zone)
}

// ZoneSurprise says how a zone differs from what its name suggests. For most zones it is empty.
func ZoneSurprise(zone *time.Location) string {
	name := zone.String()
	if _, misleads := withoutDaylightSaving[name]; misleads {
		return "it has no daylight saving time"
	}
	if _, offset := time.Unix(0, 0).In(zone).Zone(); offset != 0 && strings.HasPrefix(name, "Etc/GMT") {
		return "the sign in its name is the reverse of its offset"
	}
	return ""
}
