# These only add files under test/compat/testdata/releases. See docs/compatibility.md.

.PHONY: compat
compat: ## Record this checkout's API and upgrade fixtures as a new release (RELEASE=v0.3.0)
	$(if $(RELEASE),,$(error Name the release, as in: make compat RELEASE=v0.3.0))
	go test -count=1 -timeout $(TEST_TIMEOUT) ./test/compat -run '^TestRecordANewRelease$$' -record '$(RELEASE)'

.PHONY: compat-add
compat-add: ## Record new stories with an old release's controller (RELEASE=v0.2.0 CONTROLLER=path STORIES=regexp)
	$(if $(and $(RELEASE),$(CONTROLLER),$(STORIES)),,$(error Set RELEASE, CONTROLLER and STORIES))
	go test -count=1 -timeout $(TEST_TIMEOUT) ./test/compat -run '^TestAddFixturesToARelease$$' \
		-add-to '$(RELEASE)' -controller '$(abspath $(CONTROLLER))' -stories '$(value STORIES)'
