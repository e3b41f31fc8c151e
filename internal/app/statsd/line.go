package statsd

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/ident"
)

type lineKind int

const (
	malformedLine lineKind = iota
	otherMetric
	wholeSet
	sampledSet   // stands for users who were never sent
	ambiguousSet // could mean different users or events
)

// line is what one StatsD line says. Only a set has an event and an ID, which are not checked yet.
type line struct {
	kind      lineKind
	event, id string
}

const setField = "|s"

// otherTypes are counters, gauges, timers, histograms, distributions and meters.
var otherTypes = []string{"c", "g", "ms", "h", "d", "m"}

// severalValues matches where one value ends and the next begins in Etsy's NAME:a|s:b|s or
// NAME:1|c|@0.5:b|s. Only a set's value can be other than a number, so "auth0|c:42" is one ID.
var severalValues = regexp.MustCompile(`(\|s|^[-+.\deE]+\|(` + strings.Join(otherTypes, "|") + `))(\|@[^|:]*)?:`)

// parseLine reads NAME:VALUE|TYPE and the fields after it. Clients escape nothing, so a set's
// value may hold colons and bars of its own. A NAME that is listed in full is never read as having tags.
func parseLine(text string, listed *ident.Index[bool]) line {
	if strings.HasPrefix(text, "_e{") || strings.HasPrefix(text, "_sc|") { // DogStatsD's events and service checks
		return line{kind: otherMetric}
	}
	name, rest, _ := strings.Cut(text, ":")
	id, fields, isSet := cutAtLastSetField(rest)
	if !isSet {
		return line{kind: kindWithoutSetField(rest)}
	}
	hasColon := strings.Contains(id, ":")
	if hasColon && strings.Contains(id, "|") && (severalValues.MatchString(id) || joinsLines(id, name)) {
		return line{kind: ambiguousSet}
	}
	set := line{kind: wholeSet, event: name, id: id}
	if start := startOfTags(name); start >= 0 && !listed.Get(name) {
		if hasColon { // the first colon may have been in a tag
			return line{kind: ambiguousSet}
		}
		set.event = eventInTaggedName(name, start)
	}
	if fields != "" {
		set.readFields(fields)
	}
	return set
}

// joinsLines is true of the value in "active:a|sactive:b|s", where a client has left out a line's end.
func joinsLines(id, name string) bool {
	_, after, _ := strings.Cut(id, setField)
	return strings.HasPrefix(strings.TrimLeft(after, " "), name+":")
}

func kindWithoutSetField(text string) lineKind {
	if strings.Contains(text, setField+":") {
		return ambiguousSet
	}
	_, fields, _ := strings.Cut(text, "|")
	metricType, _, _ := strings.Cut(fields, "|")
	metricType, _, _ = strings.Cut(metricType, ":") // more values may follow
	if slices.Contains(otherTypes, metricType) {
		return otherMetric
	}
	return malformedLine
}

func cutAtLastSetField(text string) (before, after string, found bool) {
	before, found = strings.CutSuffix(text, setField)
	if found {
		return before, "", true
	}
	at := strings.LastIndex(text, setField+"|")
	if at < 0 {
		return "", "", false
	}
	return text[:at], text[at+len(setField+"|"):], true
}

// readFields reads a sample rate and DogStatsD's tags.
func (l *line) readFields(fields string) {
	for field := range strings.SplitSeq(fields, "|") {
		if rate, isRate := strings.CutPrefix(field, "@"); isRate {
			if strings.Contains(rate, ":") { // another value follows
				l.kind = ambiguousSet
				return
			}
			if share, err := strconv.ParseFloat(rate, 64); err != nil || share != 1 {
				l.kind = sampledSet
			}
		} else if tags, isTags := strings.CutPrefix(field, "#"); isTags {
			l.event = lastTag(tags, ",", "event:", l.event)
		}
	}
}

// startOfTags returns where the tags begin in Graphite's NAME;k=v, InfluxDB's NAME,k=v, Librato's
// NAME#k=v or SignalFx's NAME[k=v], or -1. Without the "k=", as in "lang.c#", it is all a name.
func startOfTags(name string) int {
	start := -1
	for i := range len(name) {
		switch name[i] {
		case ';', ',', '#', '[':
			start = i
		case ']':
			start = -1
		case '=':
			if start >= 0 {
				return start
			}
		}
	}
	return -1
}

// eventInTaggedName returns the value of the event tag, or else the name without its tags.
func eventInTaggedName(name string, start int) string {
	event := name[:start]
	tags := name[start+1:]
	separator := ","
	switch name[start] {
	case ';':
		separator = ";"
	case '[': // these may stand anywhere in the name
		var after string
		tags, after, _ = strings.Cut(tags, "]")
		event += after
	}
	return lastTag(tags, separator, "event=", event)
}

// lastTag returns what follows the prefix in the last tag that has it, or else the fallback.
func lastTag(tags, separator, prefix, fallback string) string {
	value := fallback
	for tag := range strings.SplitSeq(tags, separator) {
		if after, found := strings.CutPrefix(tag, prefix); found {
			value = after
		}
	}
	return value
}

// syslogHeader is what nginx puts first: a priority, a time, a host unless that is turned off, and a tag.
var syslogHeader = regexp.MustCompile(`^<\d{1,3}>[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d (?:\S+ )??\w+: `)

// cutSyslogHeader returns the datagram without a syslog header, and whether it had one.
func cutSyslogHeader(datagram string) (lines string, found bool) {
	if !strings.HasPrefix(datagram, "<") {
		return datagram, false
	}
	header := syslogHeader.FindString(datagram)
	return datagram[len(header):], header != ""
}
