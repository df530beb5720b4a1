FOR ?= 1m
SEEDS ?=
SEED ?=

# Run in its own directory, go test prints as it goes.
.PHONY: simulate
simulate: ## Run the simulation (FOR=10m, SEEDS=10000, SEEDS=500-900, or SEED=7 for one trace)
	@go test -C test/simulation -count=1 -timeout 0 -run '^TestSimulate$$' -seed='$(SEED)' -seeds='$(SEEDS)' -for='$(FOR)' $(TESTFLAGS)
