package ratelimit

import (
	"errors"
	"io"
	"net/http"
)

var errRedisDown = errors.New("no answer from Redis")

// health says why the node is not healthy, or returns nil. It is healthy without
// Redis unless the settings say otherwise, since it still decides.
func (s *server) health() error {
	want := s.settings.Health
	inForce, status := s.source.current()
	mayAwaitConfig := want.WithoutConfig && !want.NeedsDomain && status.Err == nil
	switch {
	case s.Stopping():
		return errors.New("stopping")
	case inForce == nil && !mayAwaitConfig:
		return errors.New("no valid config has been loaded")
	case want.NeedsDomain && len(inForce.Domains()) == 0:
		return errors.New("the config has no domain")
	case want.NeedsRedis && s.StoreDown():
		return errRedisDown
	}
	return nil
}

// readiness is health, and what a restart would not mend.
func (s *server) readiness() error {
	if s.settings.Health.PingInterval > 0 && s.StoreDown() {
		return errRedisDown
	}
	return s.health()
}

func probeHandler(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_, _ = io.WriteString(w, "OK")
	}
}
