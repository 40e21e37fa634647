package node

import (
	"strings"
	"testing"

	"github.com/mete/mete/cmd/mete/internal/door/listen"
)

func TestAClientCAOpensTheCallersPortsButNotTheAdminPort(t *testing.T) {
	var exposed listen.Address // it is only parsed
	if err := exposed.UnmarshalText([]byte(":8420")); err != nil {
		t.Fatal(err)
	}
	config := Config{TLSCert: "cert.pem", TLSKey: "key.pem", TLSClientCA: "ca.pem"}
	ports := []Port{APIPort(exposed, ""), EnvoyPort(exposed)}
	if err := config.check(ports); err != nil {
		t.Error(err)
	}
	err := config.check(append(ports, adminPort(exposed)))
	if err == nil || !strings.Contains(err.Error(), "--admin-token") {
		t.Errorf("with the admin port: got %v", err)
	}
}
