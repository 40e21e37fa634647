package access

import (
	"net/http"

	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/cmd/mete/internal/door/listen"
)

// AdmitProgram guards a port that only programs call. It answers a request
// that it refuses.
func (t Token) AdmitProgram(w http.ResponseWriter, r *http.Request) bool {
	switch {
	case !t.IsSet() && Certified(r):
		listen.SeatOf(r.Context()).Vouch()
		return admitOrigin(w, r) // a browser shows its certificate on any page's behalf
	case !t.IsSet():
		return admitHost(w, r) && admitOrigin(w, r)
	case t.MatchesBearer(first(r.Header, "Authorization")):
		listen.SeatOf(r.Context()).Vouch()
		return true // no browser adds a bearer token by itself
	}
	t.LogRefusal(r.RemoteAddr, first(r.Header, "Authorization") != "")
	w.Header().Set("WWW-Authenticate", `Bearer realm="mete"`)
	wire.Problem(w, http.StatusUnauthorized, `send the value of --token as "Authorization: Bearer TOKEN"`)
	return false
}

// AdmitOperator guards a port that people also open in a browser, where the
// token is the password of any user name. It answers a request that it refuses.
func (t Token) AdmitOperator(w http.ResponseWriter, r *http.Request) bool {
	// A browser sends a password that it remembers on any page's behalf.
	if !followsLinkHome(r) && !admitOrigin(w, r) {
		return false
	}
	if !t.IsSet() {
		return admitHost(w, r)
	}
	authorization := first(r.Header, "Authorization")
	_, password, isBasic := r.BasicAuth()
	hasPassword := isBasic && t.Matches(password)
	if hasPassword || t.MatchesBearer(authorization) {
		listen.SeatOf(r.Context()).Vouch()
		return true
	}
	if authorization != "" { // a browser always asks without one first
		t.LogRefusal(r.RemoteAddr, true)
	}
	// A browser would hold a script's call for its own prompt, and prompt again at each poll.
	isFromScript := first(r.Header, "X-Requested-With") != ""
	if !isFromScript {
		w.Header().Add("WWW-Authenticate", `Basic realm="mete admin", charset="UTF-8"`)
	}
	w.Header().Add("WWW-Authenticate", `Bearer realm="mete admin"`)
	wire.Problem(w, http.StatusUnauthorized,
		`send the value of --admin-token as "Authorization: Bearer TOKEN", or as the password of any user name`)
	return false
}

// followsLinkHome reports whether r opens / in a tab, which the page that
// links to it cannot read.
func followsLinkHome(r *http.Request) bool {
	return r.Method == http.MethodGet && r.URL.Path == "/" && first(r.Header, "Sec-Fetch-Dest") == "document"
}

func admitOrigin(w http.ResponseWriter, r *http.Request) bool {
	if !CrossOrigin(r) {
		return true
	}
	wire.Problem(w, http.StatusForbidden, "web pages of other origins may not call this port")
	return false
}

func admitHost(w http.ResponseWriter, r *http.Request) bool {
	if LocalHost(r.Host) {
		return true
	}
	wire.Problem(w, http.StatusForbidden, "this port has no token, so Host must be localhost or an IP address; "+
		"to call it by another name, give it --token or --admin-token")
	return false
}
