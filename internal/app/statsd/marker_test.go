package statsd

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/aggregator/aggregatortest"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func (m *marker) counted() map[lineResult]uint64 {
	counted := map[lineResult]uint64{}
	for result := range lineResults {
		if n := m.totals[result].Load(); n > 0 {
			counted[result] = n
		}
	}
	return counted
}

// stored lists every mark as "EVENT ID", in order.
func stored(t *testing.T, agg *aggregator.Aggregator) (marks []string) {
	t.Helper()
	window := aggregator.Last(time.Hour)
	counts, err := agg.CountEach(t.Context(), window, "*")
	if err != nil {
		t.Fatal(err)
	}
	for name := range counts.Users {
		event, err := agg.Event(name)
		if err != nil {
			t.Fatal(err)
		}
		set, err := event.Active(t.Context(), window)
		if err != nil {
			t.Fatal(err)
		}
		for id, err := range set.IDs(t.Context()) {
			if err != nil {
				t.Fatal(err)
			}
			marks = append(marks, name+" "+id)
		}
	}
	slices.Sort(marks)
	return marks
}

func TestWhatEachLineMeans(t *testing.T) {
	type tally = map[lineResult]uint64
	for _, c := range []struct {
		datagram string
		marks    []string
		others   tally
	}{
		{"active:42|s", []string{"active 42"}, nil},
		{"active:auth0|42|s\nactive:a|s|b|s\nactive:urn:x:1|s\nactive:x|sam|s", []string{"active auth0|42", "active a|s|b", "active urn:x:1", "active x|sam"}, nil},
		{"active:007|s\r\n\nactive:18446744073709551617|s\nactive:日本 語|s\n", []string{"active 007", "active 18446744073709551617", "active 日本 語"}, nil},
		{"any:1|s|#env:prod,event:review,event:course:42,eventful|c:abc|T1700000000|e:it-false|card:low", []string{"course:42 1"}, nil},
		{"active:1|s|#event:course:1|#event:course:2|s:x", []string{"course:2 1"}, nil},
		{"course:42:7|s", nil, tally{ignoredEvent: 1}},
		{"active:1|s|@1\nactive:2|s|@1.000000|#event:review", []string{"active 1", "review 2"}, nil},
		{"active:1|s|@0.5\nactive:2|s|#a:b|@0.99\nactive:3|s|@", nil, tally{sampled: 3}},
		{"active:undefined|s\nactive:-|s\nactive:None|s\nactive:null|s\nactive:AnonymousUser|s\nactive:|s\nactive:0|s", []string{"active 0"}, tally{placeholder: 6}},
		{"active:1|c\nload:0.5|g|#a:b\nt:3|ms|@0.1\nt:1:2|d\nt:3|h\n_sc|db|0\n_e{1,1}:a|s", nil, tally{ignoredType: 7}},
		{"visitors:1|s|@0.5\nactive:1|s|#event:other\n" + strings.Repeat("long.", 20) + ":1|s", nil, tally{ignoredEvent: 3}},
		{"active\nactive:1\nactive:1|\nactive:1|set\n:1|s\nactive:1|s|#event:\nactive:9|s", []string{"active 9"}, tally{malformed: 6}},
		{"active:\xff|s\nactive:a\x00b|s\n\x00\x01\xfe\nactive:" + strings.Repeat("x", 257) + "|s", nil, tally{malformed: 4}},
		{"active:1|s|#event:course:{1}\nactive:1|s|#event:course:*", nil, tally{malformed: 2}},
		// Etsy's several values on a line cannot be told from one ID. Other bars and colons can.
		{"active:a|s:b|s\nactive:a|s:1|c\nactive:1|c:a|s\nactive:-1.5|g:a|s:2|ms\nactive:a|s:b|s|#event:review\nactive:a|s:\nactive:a|sactive:b|s\nactive:a|s active:b|s", nil, tally{ambiguous: 8}},
		{"active:a|s|@1:b|s\nactive:a|s|@0.5:1|c\nactive:1|c|@0.1:a|s\nactive:1|c:2|ms|@0.1:a|s|@1\nactive:1|c:a|s|@1:2|c", nil, tally{ambiguous: 5}},
		{"t:1|c:2|c\nt:1|ms|@0.1:2|g", nil, tally{ignoredType: 2}},
		{"active:auth0|c:42|s\nactive:samlp|sso:7|s\nactive:urn:1|c|s", []string{"active auth0|c:42", "active samlp|sso:7", "active urn:1|c"}, nil},
		// Tags in the name.
		{"t.a;host=x:1|s\nt.a,host=x,env=y:2|s\nt.a#host=x,env=y:3|s\nt.a[host=x,env=y]:4|s\nt.[host=x]a:5|s", []string{"t.a 1", "t.a 2", "t.a 3", "t.a 4", "t.a 5"}, nil},
		{"active;host=x;env=y:1|s\nactive,host=x:ann|s|@1\nactive#host=:auth0|42|s", []string{"active 1", "active ann", "active auth0|42"}, nil},
		{"x;a=b;event=t.b;c=d:1|s\nx,event=t.a,event=t.b:2|s\nx#a=b,event=t.b:3|s\nx[event=t.b]:4|s\nx,event=t.a:5|s|#event:t.b", []string{"t.b 1", "t.b 2", "t.b 3", "t.b 4", "t.b 5"}, nil},
		{"active,host=x:80:ann|s\nactive;event=course:42:7|s\nactive[event=course:42]:7|s\nactive#a=b:urn:x|s", nil, tally{ambiguous: 4}},
		{"visitors,host=x:1|s\nactive;event=other:1|s\nactive,host=x:1|c\nactive,event=:1|s\nt.a,b:1|s", nil, tally{ignoredEvent: 2, ignoredType: 1, malformed: 2}},
		// Names that only look as if they had tags.
		{"t.c#:1|s\nt.a;b:1|s\nt.a[1]=2:1|s\nt.q=1:1|s\nt.c#;host=x:2|s\nt.a[1],host=x:1|s", []string{"t.c# 1", "t.a;b 1", "t.a[1]=2 1", "t.q=1 1", "t.c# 2", "t.a[1] 1"}, nil},
		{"page#tab=1:urn:x|s\nx:1|s|#event:t.a;b=c", []string{"page#tab=1 urn:x", "t.a;b=c 1"}, nil},
		// Integers that a client wrote as floats.
		{"active:7.0|s\nactive:8.000000|s\nactive:1e+05|s\nactive:7.5|s\nactive:12e45678|s", []string{"active 7", "active 8", "active 100000", "active 7.5", "active 12e45678"}, nil},
		{"active:9007199254740992.0|s\nactive:1.2345678901235E+18|s\nactive:1e+21|s", nil, tally{malformed: 3}},
		// The terminators of C strings.
		{"active:1|s\x00", []string{"active 1"}, nil},
		{"active:1|s|@1\x00\nx:2|s|#event:review\r\n\x00\x00", []string{"active 1", "review 2"}, nil},
		{"active:1|s\x00active:2|s\x00\nactive:3|s\x00junk", nil, tally{malformed: 2}},
		// IDs that try for another event.
		{"active:x|s|#event:review|s", []string{"active x|s|#event:review"}, nil},
		{"active:x\nbilling:1|s", nil, tally{malformed: 1, ignoredEvent: 1}},
		{"<190>Dec  9 13:50:07 web-1.example nginx: active:a: b|s\nreview:2|s", []string{"active a: b", "review 2"}, nil},
		{"<190>Dec 29 13:50:07 nginx: active: b|s", []string{"active  b"}, nil},
		{"<190>Dec 29 13:50:07 web rc_1: active:-|s", nil, tally{placeholder: 1}},
		{"<190>Dec 29 13:5", nil, tally{malformed: 1}},
		{"", nil, nil},
		{"active:1|s" + strings.Repeat("\n", maxDatagram-len("active:1|s")), []string{"active 1"}, nil},
		{"active:1|s" + strings.Repeat("\n", maxDatagram), nil, tally{oversized: 1}},
	} {
		agg, _ := aggregatortest.New(t)
		m := newMarker(agg, zap.NewNop(), "active", "review", "course:*", "t.*", "page#tab=1")
		m.take([]byte(c.datagram))
		want := tally{}
		maps.Copy(want, c.others)
		if len(c.marks) > 0 {
			want[marked] = uint64(len(c.marks))
		}
		if got := stored(t, agg); !slices.Equal(got, slices.Sorted(slices.Values(c.marks))) || !maps.Equal(m.counted(), want) {
			t.Errorf("%.200q marked %q and counted %v, want %q and %v", c.datagram, got, m.counted(), c.marks, want)
		}
	}
}

func TestEachCauseIsLoggedOnceAsText(t *testing.T) {
	agg, _ := aggregatortest.New(t, aggregator.WithMaxEvents(1))
	core, logs := observer.New(zap.InfoLevel)
	m := newMarker(agg, zap.New(core), "course:*")
	for range 3 {
		m.take([]byte("\x1b[2J" + strings.Repeat("\xff", 5000) + "\napp.active:1|s\nt:1|ms\nx:1|s|#event:course:1\nx:1|s|#event:course:2"))
	}
	var got []string
	for _, entry := range logs.All() {
		got = append(got, fmt.Sprint(entry.ContextMap()))
	}
	if len(got) != 3 || !strings.Contains(got[0], `"\x1b[2J\xff`) || len(got[0]) > 500 || !strings.Contains(got[1], "app.active") || !strings.Contains(got[2], "--max-events") {
		t.Errorf("logged %q, want the bad line, the unlisted event and the limit", got)
	}
	if counted, refused := m.counted(), agg.Stats().Refused; counted[notTaken] != 3 || refused.LimitExceeded != 3 {
		t.Errorf("counted %v and %+v, want 3 marks past the limit", counted, refused)
	}
}

func TestJunkIsCountedAndCostsNoMemoryThatStays(t *testing.T) {
	testkit.InChildProcess(t, func(liveHeap func() int64) {
		agg, _ := aggregatortest.New(t)
		m := newMarker(agg, zap.NewNop(), "active")

		const rounds = 2000
		before, random, noise := liveHeap(), rand.NewChaCha8([32]byte{17}), make([]byte, 8<<10)
		tooLong := make([]byte, maxDatagram+1)
		for i := range rounds {
			_, _ = random.Read(noise)
			m.take(bytes.ReplaceAll(noise, []byte("|"), nil))
			m.take(tooLong)
			m.take(fmt.Appendf(nil, "active:%04000d|", i))
			m.take(fmt.Appendf(nil, "event%04000d:1|s", i))
		}
		// A background task may be inside a script, for which miniredis briefly holds megabytes. It also
		// keeps each script that it has compiled, which is about 2 MB for those of the tasks. The junk is over 30 MB.
		redistest.Eventually(t, 10*time.Second, func() error {
			if grown := liveHeap() - before; grown > 4<<20 {
				return fmt.Errorf("the heap grew by %d bytes", grown)
			}
			return nil
		})
		if c := m.counted(); m.datagrams.Load() != 4*rounds || len(c) != 3 || c[oversized] != rounds || c[malformed] < 2*rounds || c[ignoredEvent] != rounds {
			t.Errorf("counted %v in %d datagrams", c, m.datagrams.Load())
		}
	})
}

// holdsSeveralValues is a second reading of severalValues, colon by colon.
func holdsSeveralValues(text string) bool {
	parts := strings.Split(text, ":")
	for i, part := range parts[:len(parts)-1] {
		fields := strings.Split(part, "|")
		if strings.HasPrefix(fields[len(fields)-1], "@") {
			fields = fields[:len(fields)-1]
		}
		if len(fields) < 2 {
			continue
		}
		isNumber := fields[0] != "" && strings.Trim(fields[0], "+-.0123456789eE") == ""
		if fields[len(fields)-1] == "s" || (i == 0 && len(fields) == 2 && isNumber && slices.Contains(otherTypes, fields[1])) {
			return true
		}
	}
	return false
}

func FuzzLine(f *testing.F) {
	for _, seed := range []string{
		"active:42|s", "auth0|42", "a:b|s|@0.5|#event:c:d,e", "x|s|#event:review", "_e{1,1}:a|b", "<190>Dec  9 13:50:07 web nginx: a:1|s", "|s|s|",
		"a:b|s|@1:c|s", "1|c:a", "a;b=c:d|s", "a[b=c,event=d]e:f|s", "a,b=c:d:e|s",
	} {
		f.Add(seed)
	}
	parse := func(text string) line { return parseLine(text, new(ident.Index[bool])) }
	f.Fuzz(func(t *testing.T, text string) {
		if lines, _ := cutSyslogHeader(text); !strings.HasSuffix(text, lines) {
			t.Errorf("%q lost more than its start", text)
		}
		// A second reading, field by field.
		name, rest, _ := strings.Cut(text, ":")
		fields, last := strings.Split(rest, "|"), 0
		for i, field := range fields {
			if field == "s" {
				last = i
			}
		}
		id, afterID := strings.Join(fields[:last], "|"), strings.Join(fields[last:], "|")
		hasSet := last > 0 && !strings.HasPrefix(text, "_e{") && !strings.HasPrefix(text, "_sc|")
		mayHaveTags := strings.Contains(name, "=")
		got := parse(text)
		if got.kind == wholeSet || got.kind == sampledSet {
			isEventKnown := mayHaveTags || got.event == name || strings.Contains(afterID, "event:"+got.event)
			if !hasSet || got.id != id || holdsSeveralValues(id) || !isEventKnown {
				t.Errorf("%q gives %+v", text, got)
			}
		} else if hasSet && (got.kind != ambiguousSet || !strings.Contains(rest, ":")) {
			t.Errorf("the set %q gives %+v", text, got)
		}

		// Whatever an ID holds, it picks no event, and it comes through whole or is refused.
		if ident.Check(text) != nil {
			return
		}
		for form, event := range map[string]string{
			"active:%s|s": "active", "active:%s|s|#event:course:1": "course:1",
			"active;a=b:%s|s": "active", "active,a=b:%s|s": "active", "x#event=review:%s|s": "review", "x[a=b,event=review]:%s|s": "review",
		} {
			want := line{wholeSet, event, text}
			if holdsSeveralValues(text) || (strings.Contains(form, "=") && strings.Contains(text, ":")) {
				want = line{kind: ambiguousSet}
			}
			if got := parse(fmt.Sprintf(form, text)); got != want {
				t.Errorf("the ID %q in %s gives %+v, want %+v", text, form, got, want)
			}
		}
	})
}

func BenchmarkDatagram(b *testing.B) {
	for name, form := range map[string]string{"integers": "active:%d|s\n", "names": "active:auth0|%d|s\n", "tags": "x:%d|s|#env:prod,event:course:42\n"} {
		b.Run(name, func(b *testing.B) {
			agg, _ := aggregatortest.New(b)
			m := newMarker(agg, zap.NewNop(), "active", "course:*")
			var datagram []byte
			for id := range 100 {
				datagram = fmt.Appendf(datagram, form, 1_000_000+id)
			}
			for b.Loop() {
				m.take(datagram)
			}
		})
	}
}
