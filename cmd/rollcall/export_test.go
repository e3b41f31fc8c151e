package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func jsonLine(t *testing.T, id, at, event string) string {
	line, err := json.Marshal(map[string]string{"id": id, "time": at, "event": event})
	if err != nil {
		t.Fatal(err)
	}
	return string(line) + "\n"
}

func sortedLines(text string) []string {
	return slices.Sorted(strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n"))
}

func TestEveryIDMakesTheRoundTrip(t *testing.T) {
	ids := []string{
		"0", "=1+1", "+1", "-100123", "@x", "'quoted", "'=1+1", "007", "1.23E+18", "42.0", "NULL",
		" a", "a ", "a", "a,b", "a;b", `"a"`, "18446744073709551615", "用户",
	}
	var log string
	for _, id := range ids {
		log += jsonLine(t, id, ago(time.Hour), "-e")
	}
	source := serve(t)
	source.load(log, "--exact-ids")

	exported := source.output("", "export")
	for _, cell := range []string{"'=1+1", "'+1", "'-100123", "'@x", "''quoted", "'007", "'1.23E+18", "'18446744073709551615", `"a;b"`} {
		if !strings.Contains(exported, "\n"+cell+",") {
			t.Errorf("the export lacks the cell %s:\n%s", cell, exported)
		}
	}
	slices.Sort(ids)
	// JSON has no escape that would show NULL to be meant.
	for file, flags := range map[string][]string{exported: nil, source.output("", "export", "--json"): {"--exact-ids"}} {
		target := serve(t)
		target.load(file, flags...)
		if got := sortedLines(target.output("", "list", "--event=-e", "--period", "all")); !slices.Equal(got, ids) {
			t.Errorf("IDs after the round trip = %q, want %q", got, ids)
		}
	}
}

func TestRoundTripKeepsAnswersAtItsStepAndCoarser(t *testing.T) {
	const day = 24 * time.Hour
	// The oldest user is on the oldest kept day, and the turn of a month lies in between.
	var log strings.Builder
	for unit, count := range map[time.Duration]int{time.Minute: 4, time.Hour: 4, 2 * day: 18} {
		for i := range count {
			log.WriteString(jsonLine(t, fmt.Sprint(unit, i%7), ago(time.Duration(i)*unit), []string{"active", "review"}[i%2]))
		}
	}
	settings := []string{"--zone", "Asia/Kathmandu", "--keep-hours", "1d", "--keep-days", "34d"}
	source := serve(t, settings...)
	source.load(log.String())

	end := ago(0)
	steps := []struct {
		name, from string
		answers    []string // the steps whose window lies within what is kept at this one
	}{
		{"minute", ago(10 * time.Minute), []string{"minute"}},
		{"hour", ago(10 * time.Hour), []string{"hour"}},
		{"day", ago(33 * day), []string{"day", "week", "month"}},
		{"week", ago(33 * day), []string{"week", "month"}},
		{"month", ago(33 * day), []string{"month"}},
	}
	for _, step := range steps {
		target := serve(t, settings...)
		target.load(source.output("", "export", "--step", step.name))
		for _, asked := range step.answers {
			for _, query := range [][]string{{"export"}, {"series", "--csv"}} {
				query = append(query, "--step", asked, "--from", step.from, "--to", end)
				got, want := sortedLines(target.output("", query...)), sortedLines(source.output("", query...))
				if !slices.Equal(got, want) || len(want) < 3 {
					t.Errorf("after an export by %s, rollcall %q = %q, want %q", step.name, query, got, want)
				}
			}
		}
	}
}

func TestExportOfOneEventAndWindow(t *testing.T) {
	s := serve(t, "--keep-days", "10000d", "--zone", "America/New_York")
	s.load("id,time,event\n1,2025-03-31,a\n2,2025-04-02,a\n2,2025-04-03,a\n3,2025-04-02,b\n4,2025-04-09,a\n")
	s.expect("id,time,event 1,2025-03-31T00:00:00-04:00,a 2,2025-04-01T00:00:00-04:00,a",
		"export", "--event", "a", "--step", "week", "--period", "2025-W14")
	s.expect("id,time,event 2,2025-04-02T00:00:00-04:00,a 3,2025-04-02T00:00:00-04:00,b", "export", "--period", "2025-04-02")
	s.expectRefusal("--keep-hours", "export", "--step", "hour", "--period", "2025-04")
}
