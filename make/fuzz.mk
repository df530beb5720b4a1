FUZZTIME ?= 10s
FUZZ ?= .
FUZZFLAGS ?=

# go test fuzzes one target at a time. An input that fails is saved under the
# package's testdata/fuzz, where make test runs it from then on.
.PHONY: fuzz
fuzz: ## Run each fuzz target for FUZZTIME (PKGS=./internal/... FUZZ=Window FUZZFLAGS=-parallel=1)
	@failed=; for dir in $$(go list -f '{{.Dir}}' $(PKGS)); do \
		for target in $$(grep -hos '^func Fuzz[A-Za-z0-9_]*' "$$dir"/*_test.go | cut -d' ' -f2 | grep -E '$(FUZZ)'); do \
			echo "== $${dir#$(CURDIR)/} $$target"; \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $(FUZZFLAGS) "$$dir" || failed+=" $$target"; \
		done; \
	done; [[ -z $$failed ]] || { echo "Failed:$$failed" >&2; exit 1; }
