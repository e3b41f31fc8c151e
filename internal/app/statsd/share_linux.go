package statsd

import (
	"context"
	"errors"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// socketBuffer is the default of net.core.rmem_max, the most that one socket may ask for. It holds about
	// 500 small datagrams, which nginx can send while the sidecar waits once for a core.
	socketBuffer = 208 << 10
	// socketsPerAddress get receiveBuffer between them, with no privilege and no change to the kernel's limits.
	socketsPerAddress = receiveBuffer/socketBuffer + 1

	// randomNumber is where a socket filter loads one from: SKF_AD_OFF + SKF_AD_RANDOM in linux/filter.h.
	randomNumber = 0xfffff000 + 56
)

// shareAddress binds more sockets to the address of the first, and returns them all.
// If it fails, only the first is open.
//
// The first was bound without SO_REUSEPORT, as another sidecar's will be, so a port that is in use is still an error.
func shareAddress(first *net.UDPConn) (sockets []Socket, err error) {
	if err := onSocket(first, prepareToShare); err != nil {
		return nil, err
	}
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return onDescriptor(raw, prepareToShare)
	}}
	sockets = []Socket{first}
	for len(sockets) < socketsPerAddress {
		var other net.PacketConn
		other, err = config.ListenPacket(context.Background(), "udp", first.LocalAddr().String())
		if err != nil {
			break
		}
		sockets = append(sockets, other.(*net.UDPConn))
	}
	if err == nil {
		err = onSocket(first, spreadAtRandom)
	}
	if err != nil {
		for _, other := range sockets[1:] {
			_ = other.Close()
		}
		return nil, err
	}
	return sockets, nil
}

func prepareToShare(fd int) error {
	return errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, socketBuffer),
	)
}

// spreadAtRandom has the kernel pick any of the address's sockets for each datagram.
// By default it picks by the sender, so one sender's burst would fill one socket.
func spreadAtRandom(fd int) error {
	program := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: randomNumber},
		{Code: unix.BPF_ALU | unix.BPF_MOD | unix.BPF_K, K: socketsPerAddress},
		{Code: unix.BPF_RET | unix.BPF_A},
	}
	return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_REUSEPORT_CBPF,
		&unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})
}
