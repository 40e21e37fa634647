package listen

import (
	"cmp"
	"context"
	"net"
	"net/http"
)

const (
	// An HTTP/2 connection keeps a buffer for its largest frame, 1 MiB by default.
	maxFrameBytes = 16 << 10
	// An HTTP/2 upload takes a further seat for so many bytes that can wait in memory.
	uploadSeatBytes = 256 << 10
	defaultWindow   = 1 << 20 // net/http's
)

// seatRequests makes server report each request to its connection's seat.
// holdsBodies says that the handler reads a body whole, instead of passing it on.
func seatRequests(server *http.Server, holdsBodies bool) {
	server.HTTP2 = cmp.Or(server.HTTP2, new(http.HTTP2Config))
	server.HTTP2.MaxReadFrameSize = cmp.Or(server.HTTP2.MaxReadFrameSize, maxFrameBytes)
	window := cmp.Or(server.HTTP2.MaxReceiveBufferPerStream, defaultWindow)

	connContext := server.ConnContext
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		if connContext != nil {
			ctx = connContext(ctx, c)
		}
		return context.WithValue(ctx, seatKey{}, SeatAt(c.RemoteAddr()))
	}

	handler := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s := SeatOf(r.Context())
		for range seatsFor(r, window) {
			admitted := s.Begin()
			if !admitted {
				w.Header().Set("Retry-After", "1")
				http.Error(w, "Service Unavailable: too many requests are open.", http.StatusServiceUnavailable)
				return
			}
			defer s.End()
		}
		if holdsBodies {
			s.update(func() { s.arriving = r.ContentLength != 0 })
		} else {
			size := headerBytes(r)
			s.update(func() {
				s.streaming = true
				s.unfinished = 0
				s.headers += size
			})
			defer s.update(func() { s.headers -= size })
		}
		handler.ServeHTTP(w, r)
	})
}

// seatsFor returns the seats that a request takes. In HTTP/1 a body that is not
// read waits in the kernel; in HTTP/2 a window of it waits in the process.
func seatsFor(r *http.Request, window int) int {
	if r.ProtoMajor < 2 {
		return 1
	}
	if r.ContentLength >= 0 {
		window = int(min(r.ContentLength, int64(window)))
	}
	return 1 + window/uploadSeatBytes
}

// headerBytes is the size of a request's head, or 0 if its seat pays for it, so
// that many ordinary requests on one connection weigh nothing.
func headerBytes(r *http.Request) int {
	size := len(r.RequestURI) + len(r.Host)
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	if size <= freeBytes {
		return 0
	}
	return size
}
