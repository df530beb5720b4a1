# Not go run, which would leave its child behind on a SIGTERM.
.PHONY: demo
demo: ## Show every type of operation, and a request, on a real control plane
	@echo "Building the demo."
	@go build -o bin/demo ./test/demo
	@exec bin/demo

.PHONY: sandbox
sandbox: ## Start the demo's cluster and the controller, and keep them up (WITH='mysql prometheus')
	@go build -o bin/demo ./test/demo
	@exec bin/demo -sandbox $(addprefix -,$(WITH))
