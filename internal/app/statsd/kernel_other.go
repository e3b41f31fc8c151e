//go:build !linux

package statsd

import (
	"errors"
	"net"
	"time"
)

func shareAddress(*net.UDPConn) ([]Socket, error) { return nil, errors.ErrUnsupported }

func kernelDrops(Socket) (drops uint32, known bool) { return 0, false }

// readQueued takes a short silence to mean that the socket is empty.
func readQueued(socket Socket, buffer []byte) (size int, found bool) {
	_ = socket.SetReadDeadline(time.Now().Add(50 * time.Millisecond))
	size, err := socket.Read(buffer)
	return size, err == nil
}
