FUZZTIME ?= 10s
FUZZ ?= .
FUZZFLAGS ?=
# Coverage of our own code guides the search. With FUZZBUILD=-fuzz=. that of the
# libraries does too, at the price of compiling them all again.
FUZZBUILD ?= -gcflags=$$(go list -m)/...=-d=libfuzzer

# go test would link a package again for each of its targets. An input that fails
# is saved under the package's testdata/fuzz, where make test runs it from then on.
.PHONY: fuzz
fuzz: ## Run each fuzz target for FUZZTIME (PKGS=./internal/... FUZZ=Window FUZZFLAGS=-test.parallel=1)
	@binary=$(CURDIR)/bin/fuzz.$$$$.test; trap 'rm -f "$$binary"' EXIT; failed=; \
	for dir in $$(go list -f '{{.Dir}}' $(PKGS)); do \
		targets=$$(grep -hos '^func Fuzz[A-Za-z0-9_]*' "$$dir"/*_test.go | cut -d' ' -f2 | grep -E '$(FUZZ)') || continue; \
		go test -c $(FUZZBUILD) -o "$$binary" "$$dir"; \
		for target in $$targets; do \
			echo "== $${dir#$(CURDIR)/} $$target"; \
			(cd "$$dir"; "$$binary" -test.run '^$$' -test.fuzz "^$$target\$$" -test.fuzztime $(FUZZTIME) \
				-test.fuzzcachedir "$(CURDIR)/bin/fuzz-corpus/$${dir#$(CURDIR)/}" $(FUZZFLAGS)) || failed+=" $$target"; \
		done; \
	done; [[ -z $$failed ]] || { echo "Failed:$$failed" >&2; exit 1; }
