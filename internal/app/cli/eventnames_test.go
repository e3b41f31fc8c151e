package cli

import (
	"strings"
	"testing"
	"time"
)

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
