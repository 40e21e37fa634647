# See docs/install.md.
# Build with --pull, to get the newest patch release.
FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o /out/usr/local/bin/ ./cmd/mete \
 && install -D -m 0644 /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/ca-certificates.crt \
 && mkdir /state

FROM scratch
COPY --from=build /out/ /
COPY --from=build --chown=65532:65532 /state /var/lib/mete
USER 65532:65532

# A published port cannot reach loopback, so mete listens on every interface,
# and will not start without METE_TOKEN and METE_ADMIN_TOKEN.
ENV METE_LISTEN=:8420 \
    METE_ADMIN_LISTEN=:8421 \
    METE_RULES=/etc/mete/rules.yaml \
    METE_STATE_FILE=/var/lib/mete/mete.state
VOLUME /var/lib/mete
EXPOSE 8420 8421
ENTRYPOINT ["/usr/local/bin/mete"]
CMD ["serve"]
