//go:build !linux

package statsd

import "time"

func kernelDrops(Socket) (drops uint32, known bool) { return 0, false }

// readQueued takes a short silence to mean that the socket is empty.
func readQueued(socket Socket, buffer []byte) (size int, found bool) {
	_ = socket.SetReadDeadline(time.Now().Add(50 * time.Millisecond))
	size, err := socket.Read(buffer)
	return size, err == nil
}
