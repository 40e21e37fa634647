package dashboard

import "net/http"

func (d *Dashboard) serveTop(w http.ResponseWriter, r *http.Request) {
	window, ok := readWindow(w, r.URL.Query())
	if !ok {
		return
	}
	writeJSON(w, d.node.Refused.Ranking(filterOf(r), window))
}
