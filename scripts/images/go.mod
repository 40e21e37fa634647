// A module of its own, so that what it imports stays out of users' module graphs.
module github.com/mete/mete/scripts/images

go 1.27.0

require (
	github.com/google/go-containerregistry v0.22.1
	golang.org/x/crypto/x509roots/fallback v0.0.0-20261222204925-9fdfd382df7f
)

require (
	github.com/klauspost/compress v1.19.2 // indirect
	github.com/opencontainers/go-digest v1.0.0 // indirect
	github.com/opencontainers/image-spec v1.1.1 // indirect
)
