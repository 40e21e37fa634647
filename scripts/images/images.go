package main

import v1 "github.com/google/go-containerregistry/pkg/v1"

const (
	binaryPath = "/usr/local/bin/mete"
	searchPath = "PATH=/usr/local/bin:/bin"

	// The user is a number, so that Kubernetes can tell that it is not root.
	userID       = 65532
	userAndGroup = "65532:65532"
)

// An image is what it adds to the base layer.
type image struct {
	name   string
	files  []entry
	config v1.Config
}

var images = []image{
	{
		name:  "mete",
		files: []entry{folder("/var"), folder("/var/lib"), usersFolder("/var/lib/mete")},
		config: v1.Config{
			User:       userAndGroup,
			Entrypoint: []string{binaryPath},
			Cmd:        []string{"serve"},
			// A published port cannot reach loopback, so mete listens on every interface,
			// and will not start without METE_TOKEN and METE_ADMIN_TOKEN.
			Env: []string{
				searchPath,
				"METE_LISTEN=:8420",
				"METE_ADMIN_LISTEN=:8421",
				"METE_RULES=/etc/mete/rules.yaml",
				"METE_STATE_FILE=/var/lib/mete/mete.state",
			},
			Volumes:      map[string]struct{}{"/var/lib/mete": {}},
			ExposedPorts: map[string]struct{}{"8420/tcp": {}, "8421/tcp": {}},
		},
	},
	{
		name:  "mete-ratelimit",
		files: []entry{folder("/bin"), link("/bin/ratelimit", binaryPath)},
		config: v1.Config{
			User: userAndGroup,
			// Not an entrypoint, to which Compose's "command: /bin/ratelimit" would be an argument.
			Cmd: []string{"/bin/ratelimit"},
			Env: []string{searchPath},
		},
	},
}
