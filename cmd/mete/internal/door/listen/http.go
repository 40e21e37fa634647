package listen

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"
)

const (
	// ReadTimeout is how long a request to ServeAPI has to arrive.
	ReadTimeout  = 5 * time.Second
	writeTimeout = 10 * time.Second
	// Longer than the 90 s for which Go's clients keep a connection, so that
	// they close first and never send a take into one that is closing.
	idleTimeout = 2 * time.Minute

	maxHeaderBytes = 64 << 10
)

// ServeAPI is [Serve] for short requests and answers. It cuts off callers that
// are slow to send or to read, but gives the handler as long as it needs.
// config is nil for plain HTTP. Requests that outlast grace are no error.
func ServeAPI(ctx context.Context, listener net.Listener, handler http.Handler, config *tls.Config,
	grace time.Duration, log *slog.Logger,
) error {
	server := &http.Server{
		Handler:        handler,
		TLSConfig:      config,
		Protocols:      new(http.Protocols),
		ReadTimeout:    ReadTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
	}
	server.Protocols.SetHTTP1(true) // an HTTP/2 stream can stall with no write to time
	seatRequests(server, true)
	err := serve(ctx, writeLimited{listener}, server, grace, log)
	if errors.Is(err, context.DeadlineExceeded) {
		log.Info("cut off the requests still open", "after", grace)
		return nil
	}
	return err
}

// Serve runs server, with TLS if it has a TLSConfig, until ctx ends or the
// listener fails. It then closes the listener, and gives the requests in
// progress grace to finish. If some do not, the error is a
// [context.DeadlineExceeded].
func Serve(
	ctx context.Context, listener net.Listener, server *http.Server, grace time.Duration, log *slog.Logger,
) error {
	seatRequests(server, false)
	return serve(ctx, listener, server, grace, log)
}

func serve(
	ctx context.Context, listener net.Listener, server *http.Server, grace time.Duration, log *slog.Logger,
) error {
	server.ErrorLog = newErrorLog(log)
	server.TLSConfig = server.TLSConfig.Clone() // net/http writes to it, and ports share one
	defer server.Close()
	failed := make(chan error, 1)
	go func() {
		if server.TLSConfig != nil {
			failed <- server.ServeTLS(listener, "", "")
		} else {
			failed <- server.Serve(listener)
		}
	}()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	if err := server.Shutdown(ctx); err != nil {
		return fmt.Errorf("stopping %s: %w", listener.Addr(), err)
	}
	return nil
}
