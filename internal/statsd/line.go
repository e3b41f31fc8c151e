package statsd

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

type lineKind int

const (
	malformedLine lineKind = iota
	otherMetric
	wholeSet
	sampledSet // stands for users who were never sent
)

// line is what one StatsD line says. Only a set has an event and an ID, which are not checked yet.
type line struct {
	kind      lineKind
	event, id string
}

const (
	setField = "|s"
	eventTag = "event:"
)

// otherTypes are counters, gauges, timers, histograms, distributions and meters.
var otherTypes = []string{"c", "g", "ms", "h", "d", "m"}

// parseLine reads NAME:VALUE|TYPE and the fields after it. Clients escape
// nothing, so a set's value may hold colons and bars of its own.
func parseLine(text string) line {
	if strings.HasPrefix(text, "_e{") || strings.HasPrefix(text, "_sc|") { // DogStatsD's events and service checks
		return line{kind: otherMetric}
	}
	name, rest, _ := strings.Cut(text, ":")
	if id, fields, isSet := cutAtLastSetField(rest); isSet {
		return readSet(name, id, fields)
	}
	_, fields, _ := strings.Cut(rest, "|")
	if metricType, _, _ := strings.Cut(fields, "|"); slices.Contains(otherTypes, metricType) {
		return line{kind: otherMetric}
	}
	return line{kind: malformedLine}
}

func cutAtLastSetField(text string) (before, after string, found bool) {
	if before, found = strings.CutSuffix(text, setField); found {
		return before, "", true
	}
	at := strings.LastIndex(text, setField+"|")
	if at < 0 {
		return "", "", false
	}
	return text[:at], text[at+len(setField+"|"):], true
}

func readSet(name, id, fields string) line {
	set := line{kind: wholeSet, event: name, id: id}
	for field := range strings.SplitSeq(fields, "|") {
		if rate, isRate := strings.CutPrefix(field, "@"); isRate {
			if share, err := strconv.ParseFloat(rate, 64); err != nil || share != 1 {
				set.kind = sampledSet
			}
		} else if tags, isTags := strings.CutPrefix(field, "#"); isTags {
			for tag := range strings.SplitSeq(tags, ",") {
				if event, namesEvent := strings.CutPrefix(tag, eventTag); namesEvent {
					set.event = event
				}
			}
		}
	}
	return set
}

// syslogHeader is what nginx puts first: a priority, a time, a host unless that is turned off, and a tag.
var syslogHeader = regexp.MustCompile(`^<\d{1,3}>[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d (?:\S+ )??\w+: `)

func withoutSyslogHeader(datagram string) string {
	if !strings.HasPrefix(datagram, "<") {
		return datagram
	}
	return datagram[len(syslogHeader.FindString(datagram)):]
}
