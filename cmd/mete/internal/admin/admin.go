// Package admin serves the admin port.
package admin

import (
	"io"
	"net/http"

	"github.com/mete/mete/cmd/mete/internal/door/access"
)

// Handler adds the probes to the admin port's routes. Only they go unguarded.
// A node whose store is down still decides, so it is ready until it is stopping.
func Handler(mux *http.ServeMux, token access.Token, stopping func() bool) http.Handler {
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if stopping() {
			http.Error(w, "stopping", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok\n")
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isProbe := r.URL.Path == "/healthz" || r.URL.Path == "/readyz"
		if !isProbe {
			admitted := token.AdmitOperator(w, r)
			if !admitted {
				return
			}
		}
		mux.ServeHTTP(w, r)
	})
}
