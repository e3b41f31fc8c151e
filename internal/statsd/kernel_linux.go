package statsd

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// kernelDrops returns how many datagrams found no room in the socket, modulo 2^32.
func kernelDrops(socket Socket) (drops uint32, known bool) {
	var memory [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(memory))
	known = onDescriptor(socket, func(fd uintptr) bool {
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_MEMINFO, uintptr(unsafe.Pointer(&memory)), uintptr(unsafe.Pointer(&size)), 0)
		return errno == 0
	})
	return memory[unix.SK_MEMINFO_DROPS], known
}

// readQueued returns a datagram that has arrived already. It never waits, and ignores the deadline.
func readQueued(socket Socket, buffer []byte) (size int, found bool) {
	found = onDescriptor(socket, func(fd uintptr) bool {
		var err error
		size, err = unix.Read(int(fd), buffer)
		return err == nil
	})
	return size, found
}

func onDescriptor(socket Socket, call func(fd uintptr) bool) (succeeded bool) {
	raw, err := socket.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) { succeeded = call(fd) }) == nil && succeeded
}
