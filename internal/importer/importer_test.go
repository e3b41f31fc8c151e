package importer_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/importer"
)

var columns = importer.Columns{ID: "user", Time: "time"}

func TestBatchesHoldEveryRowInItsMinute(t *testing.T) {
	type mark struct {
		id     string
		minute int64
	}
	random := rand.New(rand.NewPCG(3, 4))
	want, got := map[mark]int{}, map[mark]int{}
	var file strings.Builder
	file.WriteString("\uFEFF\"user\",note,time\r\n")
	for i := range 250 {
		id, at := fmt.Sprint(random.IntN(20)), time.Unix(1_700_000_000+random.Int64N(600), 0)
		want[mark{id, at.Unix() / 60}]++
		if i%2 == 0 {
			fmt.Fprintf(&file, "%s,\"a,b\",%d\r\n", id, at.Unix())
		} else {
			fmt.Fprintf(&file, "%s,,%s\r\n", id, at.In(time.FixedZone("", 20700)).Format(time.RFC3339))
		}
	}

	var spans []string
	for batch, err := range importer.Batches(importer.ReadCSV(strings.NewReader(file.String()), columns), 100) {
		if err != nil {
			t.Fatal(err)
		}
		spans = append(spans, fmt.Sprintf("%d-%d:%d", batch.FirstLine, batch.LastLine, batch.Rows))
		if len(batch.IDsByMinute) > 11 {
			t.Errorf("ten minutes of rows made %d groups", len(batch.IDsByMinute))
		}
		for minute, ids := range batch.IDsByMinute {
			for _, id := range ids {
				got[mark{id, minute.Unix() / 60}]++
			}
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("marks = %v, want %v", got, want)
	}
	if got, want := strings.Join(spans, " "), "2-101:100 102-201:100 202-251:50"; got != want {
		t.Errorf("batches = %s, want %s", got, want)
	}
}

func TestBadFileNamesLineAndCause(t *testing.T) {
	const good = "user,time\n1,1700000000\n"
	for file, want := range map[string]string{
		"":                         "empty",
		"id,time\n":                `no column "user"`,
		"user,time,user\n":         "more than once",
		good + ",1700000000\n":     "line 3: a user ID is empty",
		good + "2,03/04/2026\n":    `line 3: cannot read the time "03/04/2026"`,
		good + "2,1700000000000\n": "line 3: cannot read the time",
		good + "2,20260102\n":      "line 3: cannot read the time",
		good + "2\n":               "line 3",
	} {
		var last error
		for _, err := range importer.Batches(importer.ReadCSV(strings.NewReader(file), columns), 10) {
			last = err
		}
		if last == nil || !strings.Contains(last.Error(), want) {
			t.Errorf("error for %q = %v, want %q", file, last, want)
		}
	}
}
