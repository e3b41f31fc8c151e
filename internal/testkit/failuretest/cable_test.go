package failuretest

import (
	"context"
	"net"
	"sync"
	"syscall"
)

// cable is one process's way to every server. Unlike a link to one address, it
// works for clients that find their servers by themselves. The zero cable is plugged in.
type cable struct {
	mu          sync.Mutex
	isUnplugged bool
	open        []net.Conn
}

// dial is a client's Dialer.
func (c *cable) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isUnplugged {
		_ = conn.Close()
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	c.open = append(c.open, conn)
	return conn, nil
}

// unplug breaks the open connections, and refuses new ones.
func (c *cable) unplug() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isUnplugged = true
	for _, conn := range c.open {
		_ = conn.Close() // the client may have closed it
	}
	c.open = nil
}

func (c *cable) plugIn() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isUnplugged = false
}

func (c *cable) isPluggedIn() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.isUnplugged
}
