package slowlink

import (
	"bytes"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

type discard struct{ io.Writer }

func (discard) CloseWrite() error { return nil }

// carry returns how long some streams take together, under a fake clock.
func carry(t *testing.T, d *direction, streams ...io.Reader) (took time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var running sync.WaitGroup
		for _, stream := range streams {
			packets := make(chan packet, packetsInFlight)
			running.Go(func() { d.send(t.Context(), stream, packets) })
			running.Go(func() { _ = d.deliver(t.Context(), packets, discard{io.Discard}) })
		}
		running.Wait()
		took = time.Since(began)
	})
	return took
}

func zeros(size int) io.Reader { return bytes.NewReader(make([]byte, size)) }

func TestAStreamIsDelayedOnce(t *testing.T) {
	if took := carry(t, &direction{delay: time.Second}, zeros(2<<20)); took != time.Second {
		t.Errorf("it took %v, want 1s", took)
	}
}

func TestStreamsUseAllTheBandwidth(t *testing.T) {
	if took := carry(t, &direction{bytesPerSecond: 1000}, zeros(1000), zeros(3000)); took != 4*time.Second {
		t.Errorf("they took %v, want 4s", took)
	}
}

func TestASenderThatOversleptCatchesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &direction{bytesPerSecond: 1000}
		_, first := d.book(10, 0)
		time.Sleep(time.Second)
		if _, second := d.book(10, time.Since(first)); second.Sub(first) != 10*time.Millisecond {
			t.Errorf("the next packet was sent %v later, want 10ms", second.Sub(first))
		}
	})
}
