package slowlink_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/rollcall/rollcall/internal/testkit/slowlink"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// linkTo starts a server that gives each connection to serve, and a link to it.
func linkTo(t *testing.T, config slowlink.Config, serve func(net.Conn)) *slowlink.Link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	link, err := slowlink.Start(listener.Addr().String(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(link.Close)
	return link
}

func echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }

func dial(t *testing.T, link *slowlink.Link) *net.TCPConn {
	t.Helper()
	conn, err := net.Dial("tcp", link.Addr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return conn.(*net.TCPConn)
}

// checkEcho sends random bytes and the end of the stream, and wants both back.
func checkEcho(t *testing.T, conn *net.TCPConn, size int) {
	t.Helper()
	sent := make([]byte, size)
	rand.Read(sent)
	go func() {
		_, _ = conn.Write(sent)
		_ = conn.CloseWrite()
	}()
	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes and error %v, want the %d that were sent", len(got), err, size)
	}
}

func TestAnEchoTakesARoundTrip(t *testing.T) {
	const roundTrip = 200 * time.Millisecond
	link := linkTo(t, slowlink.Config{RoundTrip: roundTrip}, echo)
	began := time.Now()
	checkEcho(t, dial(t, link), 2<<20)
	if took := time.Since(began); took < roundTrip {
		t.Errorf("the echo took %v, want at least %v", took, roundTrip)
	}
}

func TestConnectionsShareTheBandwidth(t *testing.T) {
	link := linkTo(t, slowlink.Config{BytesPerSecond: 1_000_000}, echo)
	began := time.Now()
	var echoes sync.WaitGroup
	for range 4 {
		conn := dial(t, link)
		echoes.Go(func() { checkEcho(t, conn, 100_000) })
	}
	echoes.Wait()
	if took, want := time.Since(began), 400*time.Millisecond; took < want {
		t.Errorf("four echoes took %v, want at least %v", took, want)
	}
}

func TestServerIsHeldBackUntilTheLimitIsLifted(t *testing.T) {
	const size = 32 << 20 // more than the kernel buffers
	heldBack := make(chan error, 1)
	link := linkTo(t, slowlink.Config{BytesPerSecond: 1000}, func(conn net.Conn) {
		reply := make([]byte, size)
		_ = conn.SetWriteDeadline(time.Now().Add(300 * time.Millisecond))
		n, err := conn.Write(reply)
		heldBack <- err
		_ = conn.SetWriteDeadline(time.Time{})
		_, _ = conn.Write(reply[n:])
	})
	conn := dial(t, link)
	if err := <-heldBack; !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the server's write ended with %v, want it to be held past its deadline", err)
	}
	link.SetBytesPerSecond(0)
	if n, err := io.Copy(io.Discard, conn); n != size || err != nil {
		t.Errorf("read %d bytes and error %v, want %d", n, err, size)
	}
}

func TestCloseCutsConnectionsWithBytesInFlight(t *testing.T) {
	written := make(chan struct{})
	link := linkTo(t, slowlink.Config{RoundTrip: time.Hour}, func(conn net.Conn) {
		_, _ = conn.Write([]byte("hello"))
		close(written)
		echo(conn)
	})
	conn := dial(t, link)
	<-written
	link.Close()
	if got, err := io.ReadAll(conn); len(got) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("read %q and error %v, want a closed connection", got, err)
	}
}

func TestEachConnectionIsCutAfterItsBytesUntilTheLinkHeals(t *testing.T) {
	link := linkTo(t, slowlink.Config{}, echo)
	link.CutAfter(slowlink.Replies, 4)
	for range 2 {
		conn := dial(t, link)
		_, _ = conn.Write([]byte("hello"))
		if got, err := io.ReadAll(conn); string(got) != "hell" || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("read %q and error %v, want 4 bytes and a closed connection", got, err)
		}
	}
	link.Heal()
	checkEcho(t, dial(t, link), 100)
}

func TestAStalledConnectionIsOpenAndSilent(t *testing.T) {
	link := linkTo(t, slowlink.Config{}, echo)
	link.Stall(slowlink.Requests)
	conn := dial(t, link)
	_, _ = conn.Write([]byte("hello"))
	_ = conn.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
	if got, err := io.ReadAll(conn); len(got) > 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("read %q and error %v, want nothing until the deadline", got, err)
	}
	link.Heal()
	checkEcho(t, dial(t, link), 100)
}
