# Once there has been a release, these are for a release's commit only. See docs/compatibility.md.

.PHONY: compat
compat: compat-baseline ## Make this checkout the baseline, and record its upgrade fixtures
	go test -count=1 -timeout $(TEST_TIMEOUT) ./test/compat -run 'TestRecordFixtures|TestEveryPhaseOfTheBaselineHasAFixture' -update

.PHONY: compat-baseline
compat-baseline: ## Make this checkout's API the baseline
	go test -count=1 ./test/compat -run TestNothingInTheBaselineHasNarrowed -update
