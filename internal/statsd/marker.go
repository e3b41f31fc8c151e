package statsd

import (
	"fmt"
	"strings"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/ident"
)

// maxDatagram is more than UDP can carry, so only a Unix socket can pass it.
const maxDatagram = 64 << 10

// outcome is what became of a line, or of an oversized datagram.
type outcome int

const (
	marked outcome = iota
	ignoredType
	ignoredEvent
	oversized
	malformed
	sampled
	placeholder
	notTaken
	outcomes
)

// refusalCauses are the names in the status and the metrics.
var refusalCauses = map[outcome]string{
	oversized: "oversized", malformed: "malformed", sampled: "sampled", placeholder: "placeholder", notTaken: "not_taken",
}

// warnings are logged once each, since a sender gets no reply to learn from.
var warnings = [outcomes]string{
	ignoredEvent: "ignoring StatsD sets of an event that is not in --statsd-events",
	oversized:    "refusing StatsD datagrams over 64 KiB; lower the client's buffer size",
	malformed:    "refusing lines that are not StatsD; a mark is EVENT:ID|s",
	sampled:      "refusing sampled StatsD sets, which would count too few users; send them with a sample rate of 1",
	placeholder:  "refusing StatsD sets whose ID stands for a missing value; send one only for a known user",
	notTaken:     "a StatsD mark could not be taken",
}

// marker turns datagrams into marks. One goroutine calls take, and any may read the counters.
type marker struct {
	agg     *aggregator.Aggregator
	allowed ident.Index[struct{}]
	log     *zap.Logger

	datagrams atomic.Uint64
	totals    [outcomes]atomic.Uint64

	// Most lines have the event of the line before.
	lastName  string
	lastEvent *aggregator.Event
}

func (m *marker) take(datagram []byte) {
	defer m.datagrams.Add(1) // last, so that a reader of the counters sees its lines too
	if len(datagram) > maxDatagram {
		m.count(oversized, string(datagram[:shownRunes]), nil)
		return
	}
	for text := range strings.Lines(withoutSyslogHeader(string(datagram))) {
		if text = strings.TrimRight(text, "\r\n"); text != "" {
			result, err := m.mark(parseLine(text))
			m.count(result, text, err)
		}
	}
}

func (m *marker) mark(l line) (outcome, error) {
	switch {
	case l.kind == malformedLine:
		return malformed, nil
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
		m.lastName, m.lastEvent = l.event, event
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
	if err := m.lastEvent.MarkString(l.id); err != nil {
		return notTaken, err
	}
	return marked, nil
}

const shownRunes = 100

func (m *marker) count(result outcome, text string, cause error) {
	if m.totals[result].Add(1) == 1 && warnings[result] != "" {
		m.log.Warn(warnings[result], zap.String("first", fmt.Sprintf("%.*q", shownRunes, text)), zap.Error(cause))
	}
}
