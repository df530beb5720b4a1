VERSION ?= $(shell git describe --tags --match 'v*' --dirty 2>/dev/null || echo v0.0.0-dev)
IMAGE ?= localhost/nodeops:dev
# The controller and its image are built for those that are linux.
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
# Where the krew manifest expects the archives to be uploaded.
RELEASE_URL ?= https://github.com/nodeops-dev/nodeops/releases/download/$(VERSION)

HOST_PLATFORM = $(shell go env GOHOSTOS)/$(shell go env GOHOSTARCH)
RELEASE_DIR := dist/release
IMAGE_ARCHIVE := dist/image.tar

PACK = go -C tools/release run . -version '$(VERSION)' -platforms '$(PLATFORMS)' -bin '$(CURDIR)/dist/bin' -license '$(CURDIR)/LICENSE'
MANIFEST = sed 's|image: localhost/nodeops:dev$$|image: $(IMAGE)|' config/install.yaml

# $(call cross-build,COMMAND,PLATFORMS). The Dockerfile has the same flags.
cross-build = for platform in $(2); do \
	echo "building $(1) for $$platform"; \
	CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform\#*/} go build -trimpath \
		-ldflags '-s -w -X github.com/nodeops-dev/nodeops/internal/buildinfo.version=$(VERSION)' \
		-o "dist/bin/$${platform/\//_}/" ./cmd/$(1); \
	done

.PHONY: cross-controller
cross-controller:
	@$(call cross-build,nodeops,$(filter linux/%,$(PLATFORMS)))

.PHONY: image
image: cross-controller ## Build the image into dist/image.tar, with no Docker engine (IMAGE=, PLATFORMS=)
	@$(PACK) image '$(IMAGE)' '$(CURDIR)/$(IMAGE_ARCHIVE)'

.PHONY: image-push
image-push: cross-controller ## Build the image and push it (IMAGE=registry.example.com/nodeops:v0.1.0)
	@$(PACK) push '$(IMAGE)'

.PHONY: manifest
manifest: ## Print the manifest, with your image in it (IMAGE=)
	@$(MANIFEST)

.PHONY: release
release: image ## Build archives, image, manifest, chart and checksums into dist/release (VERSION=, IMAGE=)
	@$(call cross-build,kubectl-nodeops,$(PLATFORMS))
	@rm -rf $(RELEASE_DIR) dist/chart; mkdir $(RELEASE_DIR)
	@cp $(IMAGE_ARCHIVE) '$(RELEASE_DIR)/nodeops_$(VERSION)_image.tar'
	@$(MANIFEST) >$(RELEASE_DIR)/install.yaml
	@image='$(IMAGE)'; helm=$$($(LOCATE) helm)/helm; cp -R charts/nodeops dist/chart; \
	sed "s|repository: localhost/nodeops$$|repository: $${image%:*}|" charts/nodeops/values.yaml >dist/chart/values.yaml; \
	"$$helm" package dist/chart --version '$(VERSION:v%=%)' --app-version "$${image##*:}" --destination $(RELEASE_DIR) >/dev/null
	@$(PACK) archives '$(CURDIR)/$(RELEASE_DIR)' '$(RELEASE_URL)'
	@ls $(RELEASE_DIR)

.PHONY: test-release
test-release: ## Test the release archives, and go install of the last commit; slow on a cold cache
	go mod download
	go -C tools/release test -count=1 ./...
	@$(MAKE) --no-print-directory release PLATFORMS='$(sort $(HOST_PLATFORM) linux/$(notdir $(HOST_PLATFORM)))' VERSION=v0.0.0-test IMAGE=example.com:5000/nodeops:test
	CI=true go test -tags release -count=1 -timeout 60m -v ./test/release $(TESTFLAGS)
