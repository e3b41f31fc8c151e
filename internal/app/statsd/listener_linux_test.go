package statsd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/aggregator/aggregatortest"
)

func connected(t *testing.T, network, address string) (socket Socket, sender net.Conn) {
	t.Helper()
	bound, err := net.ListenPacket(network, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = bound.Close() })
	sender, err = net.Dial(network, bound.LocalAddr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = sender.Close() })
	return bound.(Socket), sender
}

func users(t *testing.T, agg *aggregator.Aggregator) uint64 {
	t.Helper()
	count, err := agg.Count(t.Context(), aggregator.Last(time.Hour))
	if err != nil {
		t.Fatal(err)
	}
	return uint64(count.Users)
}

func TestEveryUDPDatagramIsTakenOrCountedAsDropped(t *testing.T) {
	agg, _ := aggregatortest.New(t)
	socket, sender := connected(t, "udp", "127.0.0.1:0")
	other, otherSender := connected(t, "udp", "127.0.0.1:0")
	unixSocket, _ := connected(t, "unixgram", filepath.Join(t.TempDir(), "s"))
	core, logs := observer.New(zap.InfoLevel)
	listener := NewListener([]Socket{socket, unixSocket, other}, agg, []string{"active"}, zap.New(core))
	for _, small := range []Socket{socket, other} {
		if err := small.(*net.UDPConn).SetReadBuffer(16 << 10); err != nil {
			t.Fatal(err)
		}
	}
	const sent = 500
	senders := []net.Conn{sender, otherSender}
	for id := range sent {
		if _, err := fmt.Fprintf(senders[id%2], "active:%d|s", id); err != nil {
			t.Fatal(err)
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := listener.Serve(ended); err != nil {
		t.Fatal(err)
	}
	counts := listener.Counts()
	if counts.Dropped == nil {
		t.Fatal("the kernel told of no drops")
	}
	if counts.Marks == 0 || *counts.Dropped == 0 || counts.Marks+*counts.Dropped != sent || users(t, agg) != counts.Marks {
		t.Errorf("of %d, took %d and dropped %d; %d users", sent, counts.Marks, *counts.Dropped, users(t, agg))
	}
	if logs.FilterMessageSnippet("dropped").Len() != 1 {
		t.Errorf("logged %v, want one line on the loss", logs.All())
	}
}

// Each socket asks only for what a kernel grants by default, so this holds whatever the machine's limit was raised to.
func TestABurstFromOneSenderWaitsForAListenerThatIsNotRunning(t *testing.T) {
	agg, _ := aggregatortest.New(t)
	sockets, err := ListenUDP(&net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	for _, socket := range sockets {
		t.Cleanup(func() { _ = socket.Close() })
	}
	address := sockets[0].LocalAddr().(*net.UDPAddr)
	if _, err := ListenUDP(address); !errors.Is(err, syscall.EADDRINUSE) {
		t.Fatalf("a second listener on the port: %v", err)
	}
	sender, err := net.DialUDP("udp", nil, address)
	if err != nil {
		t.Fatal(err)
	}
	defer sender.Close()
	const sent = 5000
	for id := range sent {
		if _, err := fmt.Fprintf(sender, "<190>Dec  9 13:50:07 web nginx: active:%d|s", id); err != nil {
			t.Fatal(err)
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	listener := NewListener(sockets, agg, []string{"active"}, zap.NewNop())
	if err := listener.Serve(ended); err != nil {
		t.Fatal(err)
	}
	if got := users(t, agg); got != sent || len(sockets) != socketsPerAddress {
		t.Errorf("%d sockets kept %d of %d users", len(sockets), got, sent)
	}
}

func TestSyslogOnAUnixSocketIsMarkedWithAdviceToUseUDP(t *testing.T) {
	for network, address := range map[string]string{"udp": "127.0.0.1:0", "unixgram": filepath.Join(t.TempDir(), "s")} {
		agg, _ := aggregatortest.New(t)
		socket, sender := connected(t, network, address)
		core, logs := observer.New(zap.InfoLevel)
		for id := range 3 {
			if _, err := fmt.Fprintf(sender, "<190>Dec  9 13:50:07 web nginx: active:%d|s", id); err != nil {
				t.Fatal(err)
			}
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if err := NewListener([]Socket{socket}, agg, []string{"active"}, zap.New(core)).Serve(ended); err != nil {
			t.Fatal(err)
		}
		want := map[string]int{"udp": 0, "unixgram": 1}[network]
		if users(t, agg) != 3 || logs.FilterMessageSnippet("--statsd udp://").Len() != want {
			t.Errorf("%s: %d users, and the log has %v", network, users(t, agg), logs.All())
		}
	}
}

func TestAUnixSocketLosesNothingThatItTookEvenAtShutdown(t *testing.T) {
	agg, _ := aggregatortest.New(t)
	socket, sender := connected(t, "unixgram", filepath.Join(t.TempDir(), "s"))
	listener := NewListener([]Socket{socket}, agg, []string{"active"}, zap.NewNop())
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- listener.Serve(ctx) }()

	// Its first 64 KiB end in what looks like a whole mark.
	if _, err := fmt.Fprint(sender, strings.Repeat("\n", maxDatagram+1-len("active:ann|s"))+"active:ann|smith|s"); err != nil {
		t.Fatal(err)
	}
	var sent uint64
	for ; ; sent++ {
		if sent == 3000 {
			stop()
		}
		if _, err := fmt.Fprintf(sender, "active:%d|s", sent); err != nil {
			break
		}
	}
	stop()
	if err := <-served; err != nil {
		t.Fatal(err)
	}
	if counts := listener.Counts(); sent < 3000 || counts.Marks != sent || users(t, agg) != sent || counts.Refused["oversized"] != 1 || counts.Dropped != nil {
		t.Errorf("sent %d, counted %+v, and have %d users", sent, counts, users(t, agg))
	}
}

func TestAFailedReadIsAnError(t *testing.T) {
	agg, _ := aggregatortest.New(t)
	socket, _ := connected(t, "udp", "127.0.0.1:0")
	healthy, _ := connected(t, "udp", "127.0.0.1:0")
	_ = socket.Close()
	if err := NewListener([]Socket{healthy, socket}, agg, nil, zap.NewNop()).Serve(t.Context()); err == nil {
		t.Error("serving a closed socket succeeded")
	}
}
