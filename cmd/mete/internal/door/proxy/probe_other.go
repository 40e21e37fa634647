//go:build !linux

package proxy

import "net"

// probe cannot see a close behind unread bytes: that takes Linux's POLLRDHUP.
func probe(*net.TCPConn) presence { return hidden }
