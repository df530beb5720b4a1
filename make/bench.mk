BENCHFLAGS ?=

# One after another even under -j: each needs the machine to itself.
.NOTPARALLEL:

.PHONY: bench bench-drain bench-handover
bench: bench-drain bench-handover ## Run the short benchmarks, each beside its floor

bench-drain: ## Time two drains, beside a bare loop and kubectl drain
	go run ./test/bench drain $(BENCHFLAGS)

bench-handover: ## Time from one operation's end to the next one's cordon
	go run ./test/bench handover $(BENCHFLAGS)
