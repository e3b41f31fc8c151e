package webtest

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/app/sidecar"
)

func TestTheSessionExamplePrintsWhatTheDocsShow(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("needs curl on PATH")
	}
	s, _ := sidecarSite(t, sidecar.Config{})
	script := strings.ReplaceAll(exampleIn(t, "connections.md", "Sessions", "sh"), "localhost:8080/", s.url)
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")} // and so no proxy
	output, err := cmd.CombinedOutput()
	if want := strings.TrimSpace(exampleIn(t, "connections.md", "Sessions", "text")); err != nil || string(output) != want {
		t.Errorf("the example printed (%v):\n%s\nwant:\n%s", err, output, want)
	}
}

func TestTheGatewayExampleMakesUpForLostCalls(t *testing.T) {
	s, _ := sidecarSite(t, sidecar.Config{Token: "full", MarkToken: "marks"})
	server := strings.TrimSuffix(s.url, "/")
	runNode(t, server, exampleIn(t, "connections.md", "A gateway", "js")+`
		import assert from "node:assert";
		const presence = new Presence(input, "marks");
		async function sendAndExpect(...ids) {
			await presence.send();
			const reply = await fetch(input + "/v1/active?connected=true&event=room", { headers: { Authorization: "Bearer full" } });
			assert.deepEqual((await reply.json()).ids, ids);
		}
		for (const id of [7, "ann", "ann", "bob"]) presence.count("room", id, 1);
		await sendAndExpect("7", "ann", "bob");
		presence.count("room", "ann", -1);
		presence.count("room", "7", -1);
		await sendAndExpect("ann", "bob");

		// A call with a join and a leave is lost.
		presence.count("room", "bob", -1);
		presence.count("room", "carl", 1);
		const call = presence.call;
		presence.call = () => Promise.reject(new Error("lost"));
		await assert.rejects(presence.send());
		presence.call = call;
		await sendAndExpect("ann", "carl");

		// The session is gone.
		await call("DELETE", presence.name);
		await sendAndExpect("ann", "carl");`)
}
