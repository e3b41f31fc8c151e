package importer_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/app/importer"
)

// BenchmarkRead gives each row a time of its own, so that none is served by the row before it.
func BenchmarkRead(b *testing.B) {
	const rows = 20_000
	for _, form := range []struct{ name, start, row, layout, end string }{
		{"CSV", "user_id,time,event,agent\n", `%[1]d,%[2]s,open,"Mozilla/5.0 (KHTML, like Gecko)"` + "\n", time.RFC3339, ""},
		{"CSV-UUIDs", "time,user_id,event\n", "%[2]s,550e8400-e29b-41d4-a716-%012[1]d,open\n", time.DateTime, ""},
		{"JSONLines", "", `{"user_id":%[1]d,"time":"%[2]s","event":"open","path":"/a/b","ms":12}` + "\n", time.RFC3339, ""},
		{"JSONArray", "[", `{"user_id":%[1]d,"time":"%[2]s","event":"open","path":"/a/b","ms":12},` + "\n", time.RFC3339, "]"},
	} {
		var file strings.Builder
		for i := range rows {
			fmt.Fprintf(&file, form.row, i, now.Add(-time.Duration(i)*time.Minute).Format(form.layout))
		}
		text := form.start + strings.TrimSuffix(file.String(), ",\n") + form.end
		with := options()
		with.Columns.Event = "event"
		b.Run(form.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				for _, err := range importer.Read(strings.NewReader(text), with) {
					if err != nil {
						b.Fatal(err)
					}
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
		})
	}
}
