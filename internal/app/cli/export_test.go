package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// editExports stands between the command and the server, and changes the text of each export's stream.
func editExports(t *testing.T, edit func(stream string) string) {
	behind, _ := startServer(t)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/export" {
			behind.Config.Handler.ServeHTTP(w, r)
			return
		}
		whole := httptest.NewRecorder()
		behind.Config.Handler.ServeHTTP(whole, r)
		w.Header().Set("Content-Type", api.StreamType)
		fmt.Fprint(w, edit(whole.Body.String()))
	}))
	t.Cleanup(front.Close)
	t.Setenv("ROLLCALL_SERVER", front.URL)
}

func TestFailedExportSaysSoAndEndsInAWholeRow(t *testing.T) {
	redistest.Slow(t)
	beforeEnd := func(stream string) string {
		before, _, _ := strings.Cut(stream, "event: end")
		return before
	}
	for cause, edit := range map[string]func(string) string{
		"ended the stream": beforeEnd,
		"ended the":        func(stream string) string { return stream[:len(beforeEnd(stream))-100] },
		"no luck (redis_unavailable)": func(stream string) string {
			return beforeEnd(stream) + "event: trouble\n" + `data: {"error":{"code":"redis_unavailable","message":"no luck"}}` + "\n\n"
		},
		"sent 9000 rows, but 8192 arrived": func(stream string) string {
			return stream[:strings.LastIndex(stream, "event: rows")] + stream[len(beforeEnd(stream)):]
		},
		"malformed": func(stream string) string { return beforeEnd(stream) + "event: end\ndata: {\n\n" },
	} {
		editExports(t, edit)
		expectOutput(t, "imported 9000 rows\n", importOf(t, "log.csv", usersNow(9000), "--event", "lesson_completed")...)
		for format, end := range map[string]string{"--csv": ",lesson_completed\n", "--json": `"lesson_completed"}` + "\n"} {
			stdout, stderr, code := run(t, "export", "--last", "1d", format)
			if code == 0 || !strings.Contains(stderr, "incomplete") || !strings.Contains(stderr, cause) || !strings.HasSuffix(stdout, end) {
				t.Errorf("%s: export %s ends in %q, exit %d, stderr %q", cause, format, stdout[max(0, len(stdout)-60):], code, stderr)
			}
		}
	}
}

func TestExportSkipsUnknownEventsOfTheStream(t *testing.T) {
	editExports(t, func(stream string) string { return ": hello\n\nevent: new\ndata: [1]\n\n" + stream })
	expectOutput(t, "id,time,event\n", "export")
}

func TestExportWaitsOutABusyServer(t *testing.T) {
	var tries atomic.Int64
	refuseWhen(t, func(r *http.Request) api.Code {
		if r.URL.Path == "/v1/export" && tries.Add(1) == 1 {
			return api.Busy
		}
		return ""
	})
	expectOutput(t, "id,time,event\n", "export")
}

func TestExportOfOneUser(t *testing.T) {
	_, ns := startServer(t)
	today := ns.Now().UTC().Truncate(24 * time.Hour)
	earlier, now := today.AddDate(0, 0, -3).Format(time.RFC3339), today.Format(time.RFC3339)
	expectOutput(t, "accepted 3\n", "mark", "--sync", "--at", earlier, "--event", "a", "ann", "bob", "-5")
	expectOutput(t, "accepted 2\n", "mark", "--event", "b", "ann", "7")

	expectOutput(t, fmt.Sprintf("id,time,event\nann,%s,a\nann,%s,b\n", earlier, now), "export", "--id", "ann")
	expectOutput(t, fmt.Sprintf("id,time,event\nann,%s,b\n", now), "export", "--id", "ann", "--event", "b")
	expectOutput(t, fmt.Sprintf(`{"id":"-5","time":%q,"event":"a"}`+"\n", earlier), "export", "--id=-5", "--json")
	expectOutput(t, "id,time,event\n", "export", "--id", "stranger")
	expectFailure(t, "--id is empty", "export", "--id", "")
	expectFailure(t, "bad_id", "export", "--id", "a\tb")

	t.Setenv("ROLLCALL_ID", "ann")
	expectOutput(t, fmt.Sprintf("id,time,event\n7,%[1]s,b\nann,%[1]s,b\n", now), "export", "--event", "b")
}

func TestWideEventNamesStayText(t *testing.T) {
	_, ns := startServer(t)
	for id, event := range map[string]string{"1": "=cmd|' /C calc'!A0", "2": `Say "a+b"; 5%\`, "3": "Say a=b&c#d", "4": "日本語"} {
		expectOutput(t, "accepted 1\n", "mark", id, "--event", event)
		expectOutput(t, id+"\n", "list", "--event", event)
		expectOutput(t, id+"\n", "segment", "--all", "event="+event+",last=1h")
	}
	expectOutput(t, "2\n3\n", "segment", "--all", "event=Say *,last=1h")
	expectOutput(t, "event           count\n"+`Say "a+b"; 5%\  1`+"\nSay a=b&c#d     1\n日本語          1\n", "counts", "Say *", "日本語")

	cells := []string{"'=cmd|' /C calc'!A0", `"Say ""a+b""; 5%\"`, "Say a=b&c#d", "日本語"}
	expectOutput(t, "event\n"+strings.Join(cells[:3], "\n")+"\nactive\n日本語\n", "events", "--csv")
	rows := "id,time,event\n"
	for i, cell := range cells {
		rows += "1234"[i:i+1] + "," + ns.Now().UTC().Truncate(24*time.Hour).Format(time.RFC3339) + "," + cell + "\n"
	}
	expectOutput(t, rows, "export")
}

func TestAnEventNameThatIsNotUTF8DoesNotBecomeAnother(t *testing.T) {
	startServer(t)
	const latin1 = "caf\xe9"
	for _, args := range [][]string{
		{"mark", "1", "--event", latin1}, {"forget", "1", "--event=" + latin1}, {"drop-event", latin1}, {"counts", latin1}, {"segment", "--all", "event=" + latin1},
	} {
		expectFailure(t, "UTF-8", args...)
	}
}
