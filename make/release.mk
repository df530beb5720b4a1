VERSION ?= $(shell git describe --tags --match 'v*' --dirty 2>/dev/null || echo v0.0.0-dev)
IMAGE ?= localhost/nodeops:dev
# The plugin is built for every platform, and the controller and its image for the Linux ones.
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
# Where the krew manifest expects the archives to be uploaded.
RELEASE_URL ?= https://github.com/nodeops-dev/nodeops/releases/download/$(VERSION)

HOST_PLATFORM = $(shell go env GOHOSTOS)/$(shell go env GOHOSTARCH)
RELEASE_DIR := dist/release
IMAGE_ARCHIVE := dist/image.tar
LINUX_PLATFORMS = $(filter linux/%,$(PLATFORMS))

PACK_IMAGE = go -C tools/image run . -version '$(VERSION)' -platforms '$(PLATFORMS)' -bin '$(CURDIR)/dist/bin' -license '$(CURDIR)/LICENSE'
SHA256SUM = $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)
MANIFEST = sed 's|image: localhost/nodeops:dev$$|image: $(IMAGE)|' config/install.yaml

# .goreleaser.yaml and the Dockerfile use the same flags.
.PHONY: cross-controller
cross-controller:
	@for platform in $(LINUX_PLATFORMS); do \
		echo "building nodeops for $$platform"; \
		CGO_ENABLED=0 GOOS=linux GOARCH=$${platform#*/} go build -trimpath \
			-ldflags '-s -w -X github.com/nodeops-dev/nodeops/internal/buildinfo.version=$(VERSION)' \
			-o "dist/bin/$${platform/\//_}/" ./cmd/nodeops; \
	done

.PHONY: image
image: cross-controller ## Build the image into dist/image.tar, with no Docker engine (IMAGE=, PLATFORMS=)
	@$(PACK_IMAGE) save '$(IMAGE)' '$(CURDIR)/$(IMAGE_ARCHIVE)'

.PHONY: image-push
image-push: cross-controller ## Build the image and push it (IMAGE=registry.example.com/nodeops:v0.2.0)
	@$(PACK_IMAGE) push '$(IMAGE)'

.PHONY: manifest
manifest: ## Print the manifest, with your image in it (IMAGE=)
	@$(MANIFEST)

# goreleaser has no variable for its targets, so they are written into a copy of its config.
goreleaser-targets = $$(echo $(subst /,_,$(1)) | tr ' ' ,)

# Empties RELEASE_DIR, and puts the archives and the krew manifest in it.
.PHONY: release-archives
release-archives:
	@rm -rf $(RELEASE_DIR); mkdir -p $(RELEASE_DIR)
	@sed -e "s/\[PLATFORMS]/[$(call goreleaser-targets,$(PLATFORMS))]/" \
		-e "s/\[LINUX_PLATFORMS]/[$(call goreleaser-targets,$(LINUX_PLATFORMS))]/" .goreleaser.yaml >dist/goreleaser.yaml
	@bin=$$($(LOCATE) goreleaser); VERSION='$(VERSION)' RELEASE_URL='$(RELEASE_URL)' \
		"$$bin/goreleaser" release --snapshot --clean --timeout 3h --config dist/goreleaser.yaml
	@find dist/goreleaser -maxdepth 1 \( -name '*.tar.gz' -o -name '*.zip' \) -exec cp {} $(RELEASE_DIR) \;
	@cp dist/goreleaser/krew/nodeops.yaml $(RELEASE_DIR)/krew.yaml

.PHONY: release
release: image release-archives ## Build archives, image, manifest, chart and checksums into dist/release (VERSION=, IMAGE=)
	@rm -rf dist/chart
	@cp $(IMAGE_ARCHIVE) '$(RELEASE_DIR)/nodeops_$(VERSION)_image.tar'
	@$(MANIFEST) >$(RELEASE_DIR)/install.yaml
	@image='$(IMAGE)'; helm=$$($(LOCATE) helm)/helm; cp -R charts/nodeops dist/chart; \
	sed "s|repository: localhost/nodeops$$|repository: $${image%:*}|" charts/nodeops/values.yaml >dist/chart/values.yaml; \
	"$$helm" package dist/chart --version '$(VERSION:v%=%)' --app-version "$${image##*:}" --destination $(RELEASE_DIR) >/dev/null
	@cd $(RELEASE_DIR); sums=$$($(SHA256SUM) *); echo "$$sums" >checksums.txt
	@ls $(RELEASE_DIR)

.PHONY: test-release
test-release: ## Test the release archives, and go install of the last commit; slow on a cold cache
	go mod download
	go -C tools/image test -count=1 ./...
	@$(MAKE) --no-print-directory release PLATFORMS='$(sort $(HOST_PLATFORM) linux/$(notdir $(HOST_PLATFORM)))' VERSION=v0.0.0-test IMAGE=example.com:5000/nodeops:test
	CI=true go test -tags release -count=1 -timeout 60m -v ./test/release $(TESTFLAGS)
