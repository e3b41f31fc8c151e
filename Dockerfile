# docker build -t rollcall .
# docker run -p 127.0.0.1:8080:8080 -e ROLLCALL_TOKEN=... -e ROLLCALL_REDIS=redis://... rollcall
# docker run -p 127.0.0.1:8080:8080 -e ROLLCALL_TOKEN=... -e ROLLCALL_DATA=/data -v rollcall:/data rollcall
#
# The container listens beyond loopback, so serve needs --token or --no-auth.

# scripts/check-dockerfile.sh replays the RUN commands: keep each on one line.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o rollcall ./cmd/rollcall
RUN mkdir empty

# The binary embeds its zone data; the certificates are for rediss://.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/rollcall /usr/local/bin/rollcall
# A new volume at /data takes its owner from here. A restore needs /tmp.
COPY --from=build --chown=65532:65532 /src/empty /data
COPY --from=build --chown=65532:65532 /src/empty /tmp
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
ENV PATH=/usr/local/bin ROLLCALL_LISTEN=0.0.0.0:8080
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=5s CMD ["rollcall", "health"]
ENTRYPOINT ["rollcall"]
CMD ["serve"]
