//go:build traefik

package forwardauth

import "testing"

func TestTraefik(t *testing.T) {
	start := func(flags ...string) func(*site) {
		return func(s *site) {
			s.start("traefik", append(flags, "--entrypoints.web.address="+s.addr, "--providers.file.filename="+s.ship("traefik-routes.yaml"),
				"--global.checknewversion=false", "--global.sendanonymoususage=false")...)
		}
	}
	testShipped(t, Traefik, start("--entrypoints.web.forwardedheaders.trustedips=127.0.0.1"))

	t.Run("with no balancer", func(t *testing.T) {
		s := newSite(t, Traefik, "")
		start()(s)
		verdicts(s)
		forgeries(s)
	})
}
