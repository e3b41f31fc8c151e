package statsd

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/ident"
)

// maxDatagram is more than UDP can carry, so only a Unix socket can pass it.
const maxDatagram = 64 << 10

// lineResult is what became of a line, or of an oversized datagram.
type lineResult int

const (
	marked lineResult = iota
	ignoredType
	ignoredEvent
	oversized
	malformed
	ambiguous
	sampled
	placeholder
	notTaken
	lineResults
)

// refusalCauses are the names in the status and the metrics.
var refusalCauses = map[lineResult]string{
	oversized: "oversized", malformed: "malformed", ambiguous: "ambiguous",
	sampled: "sampled", placeholder: "placeholder", notTaken: "not_taken",
}

// warnings are logged once each, since a sender gets no reply to learn from.
var warnings = [lineResults]string{
	ignoredEvent: "ignoring StatsD sets of an event that is not in --statsd-events",
	oversized:    "refusing StatsD datagrams over 64 KiB; lower the client's buffer size",
	malformed:    "refusing lines that are not StatsD, or have a bad ID or event; a mark is EVENT:ID|s",
	ambiguous: "refusing StatsD lines that can be read in two ways; " +
		"send one value a line, and any tags as in EVENT:ID|s|#event:course:42",
	sampled:     "refusing sampled StatsD sets, which would count too few users; send them with a sample rate of 1",
	placeholder: "refusing StatsD sets whose ID stands for a missing value; send one only for a known user",
	notTaken:    "a StatsD mark could not be taken",
}

// marker turns datagrams into marks. It is safe for concurrent use.
type marker struct {
	agg     *aggregator.Aggregator
	allowed ident.Index[bool]
	log     *zap.Logger

	datagrams atomic.Uint64
	totals    [lineResults]atomic.Uint64

	// mu lets one datagram in at a time, so that a flood on many sockets keeps only one core busy.
	mu sync.Mutex
	// Most lines have the event of the line before.
	lastName  string
	lastEvent *aggregator.Event
}

func newMarker(agg *aggregator.Aggregator, log *zap.Logger, events ...string) *marker {
	m := &marker{agg: agg, log: log}
	for _, selector := range events {
		m.allowed.Set(selector, true)
	}
	return m
}

// take marks the users in a datagram, and reports whether it came by syslog.
func (m *marker) take(datagram []byte) (isSyslog bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.datagrams.Add(1) // after the lines, so that a reader of the counters sees them too
	if len(datagram) > maxDatagram {
		m.count(oversized, string(datagram[:shownRunes]), nil)
		return false
	}
	lines, isSyslog := cutSyslogHeader(string(datagram))
	for text := range strings.Lines(lines) {
		text = strings.TrimRight(text, "\r\n\x00") // a client in C may send its string's terminator
		if text != "" {
			result, err := m.mark(parseLine(text, &m.allowed))
			m.count(result, text, err)
		}
	}
	return isSyslog
}

func (m *marker) mark(l line) (lineResult, error) {
	switch {
	case l.kind == malformedLine:
		return malformed, nil
	case l.kind == ambiguousSet:
		return ambiguous, nil
	case l.kind == otherMetric:
		return ignoredType, nil
	case m.lastEvent == nil || l.event != m.lastName:
		if l.event != "" && !m.allowed.Selects(l.event) {
			return ignoredEvent, nil
		}
		event, err := m.agg.Event(l.event)
		if err != nil {
			return malformed, err
		}
		m.lastName = l.event
		m.lastEvent = event
	}
	switch {
	case l.kind == sampledSet:
		return sampled, nil
	case l.id == "" || ident.IsPlaceholder(l.id):
		return placeholder, nil
	}
	if err := ident.Check(l.id); err != nil {
		return malformed, err
	}
	id, err := ident.FromFloat(l.id)
	if err != nil {
		return malformed, err
	}
	if err := m.lastEvent.MarkString(id); err != nil {
		return notTaken, err
	}
	return marked, nil
}

const shownRunes = 100

func (m *marker) count(result lineResult, text string, cause error) {
	if m.totals[result].Add(1) == 1 && warnings[result] != "" {
		m.log.Warn(warnings[result], zap.String("first", fmt.Sprintf("%.*q", shownRunes, text)), zap.Error(cause))
	}
}
