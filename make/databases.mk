.PHONY: demo-databases
demo-databases: ## Show a node drain handing a real MySQL primary over
	@echo "Building the demo."
	@go build -o bin/demo-databases ./test/demo/databases
	@exec bin/demo-databases

.PHONY: bench-databases
bench: bench-databases
bench-databases: ## Time the pause in writes during a MySQL switchover, beside a bare SQL loop
	go run ./test/bench switchover $(BENCHFLAGS)
