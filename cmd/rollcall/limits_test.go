package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// sendRaw writes text, then filler the given number of times or until the
// server hangs up. It returns the reply, whose status is 0 if none came, and
// how often the filler had been written by then.
func (s *server) sendRaw(text, filler string, times int) (status int, body string, written int64) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	if err != nil {
		s.t.Error(err)
		return 0, "", 0
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	var fillers atomic.Int64
	go func() {
		_, err := io.WriteString(conn, text)
		for i := 0; i < times && err == nil; i++ {
			_, err = io.WriteString(conn, filler)
			fillers.Add(1)
		}
	}()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		s.t.Errorf("the server neither answered %.60q nor hung up", text)
	}
	if err != nil {
		return 0, "", 0
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(response.Body) // a cut reply fails the caller's check
	return response.StatusCode, string(reply), fillers.Load()
}

var peakResident = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

func (s *server) peakMiB() int {
	s.t.Helper()
	if runtime.GOOS != "linux" {
		s.t.Skip("peak memory is read from /proc")
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	if err != nil {
		s.t.Fatal(err)
	}
	kib, _ := strconv.Atoi(string(peakResident.FindSubmatch(status)[1])) // digits, by the pattern
	return kib >> 10
}

const postMarks = "POST /v1/marks HTTP/1.1\r\nHost: localhost\r\n"

func withLength(length int) string {
	return fmt.Sprintf("%sContent-Length: %d\r\n\r\n", postMarks, length)
}

func TestOutsizedRequestsAreRefusedWithMemoryFlat(t *testing.T) {
	t.Parallel()
	mib := strings.Repeat(" ", 1<<20)
	for _, c := range []struct {
		name, head, filler        string
		times, status, allowedMiB int
	}{
		{"1 GiB declared", withLength(1 << 30), mib, 1024, 413, 8},
		{"1 GiB chunked", postMarks + "Transfer-Encoding: chunked\r\n\r\n", "100000\r\n" + mib + "\r\n", 1024, 413, 48},
		{"nested arrays", withLength(8 << 20), strings.Repeat("[", 1<<20), 8, 400, 32},
		{"nested IDs", withLength(7<<20+7) + `{"ids":`, strings.Repeat("[", 1<<20), 7, 400, 32},
		{"endless header", postMarks + "Filler: x", mib, 1024, 431, 8},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := serve(t)
			before := s.peakMiB()
			status, body, sentMiB := s.sendRaw(c.head, c.filler, c.times)
			grown := s.peakMiB() - before
			t.Logf("refused after %d MiB; peak memory grew by %d MiB", sentMiB, grown)
			// The body limit, and what the kernel buffers.
			if status != c.status || sentMiB > 64 || grown > c.allowedMiB {
				t.Errorf("reply = %d %s, want %d within 64 MiB sent and %d MiB of memory", status, body, c.status, c.allowedMiB)
			}
			s.expect("0", "count")
		})
	}
}

func TestManyLargeBodiesTakeBoundedMemory(t *testing.T) {
	t.Parallel()
	s := serve(t)
	// In parts: on a busy machine, copying 64 whole requests can outlast the server's wait for a header.
	const part, parts, body = 64 << 10, 127, `{"ids":[1]}`
	request, filler, before := withLength(len(body)+parts*part)+body, strings.Repeat(" ", part), s.peakMiB()
	var clients sync.WaitGroup
	for range 64 {
		clients.Go(func() {
			if status, reply, _ := s.sendRaw(request, filler, parts); status != 202 && status != 429 {
				t.Errorf("reply = %d %s, want 202 or 429", status, reply)
			}
		})
	}
	clients.Wait()
	grown := s.peakMiB() - before
	t.Logf("peak memory grew by %d MiB", grown)
	if grown > 256 {
		t.Error("want at most 256 MiB for 512 MiB of bodies")
	}
	s.expect("1", "list")
}

func TestStalledClientsAreCutOff(t *testing.T) {
	t.Parallel()
	s := serve(t)
	before := s.peakMiB()
	var clients sync.WaitGroup
	for range 100 {
		clients.Go(func() {
			if status, _, _ := s.sendRaw(postMarks, "", 0); status != 0 {
				t.Errorf("stalled headers got %d, want a hang-up", status)
			}
		})
		clients.Go(func() {
			status, body, _ := s.sendRaw(withLength(8<<20)+`{"ids":[1`, "", 0)
			if status != 400 || !strings.Contains(body, "in time") {
				t.Errorf("a stalled body got %d %s, want 400", status, body)
			}
		})
	}
	if err := s.check("accepted 1", "mark", "2"); err != nil {
		t.Error(err)
	}
	clients.Wait()
	grown := s.peakMiB() - before
	t.Logf("peak memory grew by %d MiB", grown)
	if grown > 24 {
		t.Error("want at most 24 MiB for 200 stalled clients")
	}
	s.expect("2", "list")
}
