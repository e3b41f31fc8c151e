package statsd

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// kernelDrops returns how many datagrams found no room in the socket, modulo 2^32.
func kernelDrops(socket Socket) (drops uint32, known bool) {
	var memory [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(memory))
	err := onSocket(socket, func(fd int) error {
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
			uintptr(unsafe.Pointer(&memory)), uintptr(unsafe.Pointer(&size)), 0)
		if errno != 0 {
			return errno
		}
		return nil
	})
	return memory[unix.SK_MEMINFO_DROPS], err == nil
}

// readQueued returns a datagram that has arrived already. It never waits, and ignores the deadline.
func readQueued(socket Socket, buffer []byte) (size int, found bool) {
	err := onSocket(socket, func(fd int) (err error) {
		size, err = unix.Read(fd, buffer)
		return err
	})
	return size, err == nil
}

func onSocket(socket Socket, call func(fd int) error) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	return onDescriptor(raw, call)
}

func onDescriptor(raw syscall.RawConn, call func(fd int) error) error {
	var callErr error
	if err := raw.Control(func(fd uintptr) { callErr = call(int(fd)) }); err != nil {
		return err
	}
	return callErr
}
