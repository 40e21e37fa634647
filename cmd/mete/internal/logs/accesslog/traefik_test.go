//go:build traefik

package accesslog

import "testing"

func TestWhatTraefikWrites(t *testing.T) {
	for format, want := range map[string]string{
		"common": "::3|" + sentRequest + `|404|took=0s|whole|U=u "é"|X=::2`,
		"json":   "::3|" + sentRequest + `|host=a.test|404|took=0s|U=u "é"|X=::2`,
	} {
		t.Run(format, func(t *testing.T) {
			testServer(t, "", "traefik --global.checknewversion=false --global.sendanonymoususage=false"+
				" --entrypoints.web.address=@addr --entrypoints.web.forwardedheaders.trustedips=127.0.0.1"+
				" --accesslog.addinternals=true --accesslog.filepath=@dir/access.log --accesslog.format="+format+
				" --accesslog.fields.headers.names.User-Agent=keep --accesslog.fields.headers.names.Cookie=redact",
				map[string]string{"access.log": want})
		})
	}
}
