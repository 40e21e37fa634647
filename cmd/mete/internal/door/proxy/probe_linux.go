package proxy

import (
	"net"

	"golang.org/x/sys/unix"
)

// backlog is how many unread bytes may have filled the receive window, so that
// the client's close waits behind what it has yet to send.
const backlog = 16 << 10

// probe asks the kernel about a socket's peer, and reads nothing.
func probe(socket *net.TCPConn) presence {
	raw, err := socket.SyscallConn()
	if err != nil {
		return hidden
	}
	var state presence
	err = raw.Control(func(fd uintptr) { state = probeFD(int(fd)) })
	if err != nil {
		return gone // the socket is closed
	}
	return state
}

func probeFD(fd int) presence {
	poll := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}
	if ready, err := unix.Poll(poll, 0); err == nil && ready > 0 {
		return gone
	}
	if unread, err := unix.IoctlGetUint32(fd, unix.SIOCINQ); err == nil && unread < backlog {
		return present
	}
	return hidden
}
