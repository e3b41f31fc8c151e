# docker build -t rollcall .
# docker run -p 127.0.0.1:8080:8080 -e ROLLCALL_TOKEN=... -v rollcall:/data rollcall
# docker run -p 127.0.0.1:8080:8080 -e ROLLCALL_TOKEN=... -v rollcall:/data -e ROLLCALL_REDIS=redis://... rollcall
#
# The container listens beyond loopback, so serve needs --token or --no-auth.

# scripts/check-dockerfile.sh replays the RUN commands: keep each on one line.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w -X $(go list -m)/internal/app/cli.defaultData=/data" -o rollcall ./cmd/rollcall
RUN mkdir folders && mkdir -m 1777 folders/data folders/tmp

# The binary embeds its zone data; the certificates are for rediss://.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/rollcall /usr/local/bin/rollcall
# /data and /tmp, which a restore needs, can be written under any user ID. A new volume takes that from here.
COPY --from=build --chown=65532:65532 /src/folders /
VOLUME /data
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
ENV PATH=/usr/local/bin ROLLCALL_LISTEN=0.0.0.0:8080
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=5s CMD ["rollcall", "health"]
ENTRYPOINT ["rollcall"]
CMD ["serve"]
