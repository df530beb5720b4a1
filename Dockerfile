# For those who build with Docker. make image needs no engine.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=v0.0.0-dev
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/nodeops-dev/nodeops/internal/buildinfo.version=$VERSION" \
    -o /out/nodeops ./cmd/nodeops

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/nodeops /src/LICENSE /
USER 65532:65532
ENTRYPOINT ["/nodeops"]
