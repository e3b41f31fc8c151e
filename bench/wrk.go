package main

import (
	"bufio"
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

//go:embed wrk.lua
var wrkScript []byte

func checkWrk() error {
	if _, err := exec.LookPath("wrk"); err != nil {
		return errors.New("wrk is not on PATH: install it (apt-get install wrk, brew install wrk), or run the other suites by name")
	}
	return nil
}

func wholeSeconds(duration time.Duration) error {
	if duration < time.Second || duration%time.Second != 0 {
		return fmt.Errorf("--duration is %v: wrk needs whole seconds, such as 2s", duration)
	}
	return nil
}

// playlist is the requests or datagrams that are sent in turn, rendered beforehand.
type playlist struct {
	texts []string
	users [][]uint32 // of each request
}

func newPlaylist(ids []uint32, perRequest int, render func([]uint32) string) playlist {
	var p playlist
	for users := range slices.Chunk(ids, perRequest) {
		p.texts, p.users = append(p.texts, render(users)), append(p.users, users)
	}
	return p
}

func pageView(ids []uint32) string {
	return fmt.Sprintf("GET /page HTTP/1.1\r\nHost: localhost\r\n%s: %d\r\n\r\n", userHeader, ids[0])
}

func markOne(ids []uint32) string {
	return fmt.Sprintf("POST /v1/marks/%d HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\n\r\n", ids[0])
}

func markMany(ids []uint32) string {
	body := `{"ids":` + strings.ReplaceAll(fmt.Sprint(ids), " ", ",") + `}`
	return fmt.Sprintf("POST /v1/marks HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
}

type wrkTotals struct{ Begun, Answered, Failed, Microseconds int }

func (t wrkTotals) requestsPerSecond() float64 {
	return float64(t.Answered) / float64(t.Microseconds) * 1e6
}

func (r *rig) runWrk(ctx context.Context, address string, p playlist, connections int, duration time.Duration) (totals wrkTotals, err error) {
	script, requests := filepath.Join(r.tempDir, "wrk.lua"), filepath.Join(r.tempDir, "requests")
	if err := errors.Join(os.WriteFile(script, wrkScript, 0o600), os.WriteFile(requests, []byte(strings.Join(p.texts, "\x00")+"\x00"), 0o600)); err != nil {
		return totals, err
	}
	output, err := exec.CommandContext(ctx, "wrk", "--threads", "1", "--connections", strconv.Itoa(connections),
		"--duration", strconv.Itoa(int(duration.Seconds())), "--script", script, "http://"+address, "--", requests).CombinedOutput()
	if err == nil {
		output = bytes.TrimSpace(output)
		err = json.Unmarshal(output[bytes.LastIndexByte(output, '\n')+1:], &totals)
	}
	if err != nil {
		return totals, fmt.Errorf("wrk: %w: %s", err, output)
	}
	if totals.Failed > 0 {
		return totals, fmt.Errorf("%d of wrk's %d requests failed or were refused", totals.Failed, totals.Begun)
	}
	return totals, nil
}

// sentUsers returns the users of every request that wrk began. It first repeats
// those that may not have arrived: the first, which wrk only parses, and the last
// on each connection, which it abandons.
func (p playlist) sentUsers(ctx context.Context, address string, begun, connections int) (*exactSet, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	var want exactSet
	replies := bufio.NewReader(conn)
	for i := range min(begun, len(p.texts)) {
		want.addNumbers(p.users[i])
		if i == 0 || i >= begun-connections {
			if err := exchange(conn, replies, p.texts[i]); err != nil {
				return nil, err
			}
		}
	}
	return &want, nil
}

func exchange(conn net.Conn, replies *bufio.Reader, request string) error {
	if _, err := io.WriteString(conn, request); err != nil {
		return err
	}
	reply, err := http.ReadResponse(replies, nil)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the server answered %s: %s", reply.Status, body)
	}
	return err
}
