# make         build bin/aloft, bin/aloftd and bin/aloft-agent
# make agents  also build the agent for linux/amd64 and linux/arm64 nodes
# make dist    build the release archives for PLATFORMS into dist/
# make hello   run examples/hello.yaml on this machine
# make test    run all tests
# make test-sites  as root, run the tests that need real OpenSSH, Slurm and Kubernetes
# make soak    as root, run those of them that can wait for minutes
# make fuzz    run each fuzz target for FUZZTIME; make test runs their seeds
# make bench   run every benchmark, or those that BENCH names; as root, on real OpenSSH, Slurm and Kubernetes too
# make bench-sites  only those that need root
# make bench-scale  only those that hold many jobs
# make chaos   kill the server and its jobs' nodes at random, for some minutes
# make chaos-production  the same with separate APIs and workers, PostgreSQL and Temporal
# make histories  record workflow histories for the replay test
# make histories-sites  as root, record those of SSH node pools
# make lint    run go vet, golangci-lint and workflowcheck
# make clean   remove bin/

# Builds, tests and linters share one cache only while their compiler flags
# agree, and Temporal's server takes minutes to compile: so no -trimpath.
export CGO_ENABLED := 0

GO            ?= go
GOLANGCI_LINT ?= golangci-lint

# Without a release tag or outside Git these are empty, and internal/version has defaults.
VERSION ?= $(patsubst v%,%,$(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null))
COMMIT  ?= $(shell git rev-parse HEAD 2>/dev/null)

STAMP := github.com/aloft-run/aloft/internal/version
BUILD  = $(GO) build -ldflags '-s -w -X $(STAMP).Version=$(VERSION) -X $(STAMP).Commit=$(COMMIT)'
# make lint vets. To do it here too would take minutes more on a cold cache.
TEST   = $(GO) test -vet=off
AGENTS := bin/aloft-agent-linux-amd64 bin/aloft-agent-linux-arm64

# Installed apart from go.mod, so that it cannot move the Temporal versions there.
WORKFLOWCHECK_VERSION := v0.6.0
WORKFLOWCHECK := bin/tools/workflowcheck-$(WORKFLOWCHECK_VERSION)/workflowcheck

.PHONY: build agents $(AGENTS) hello test fuzz test-sites soak bench bench-sites bench-scale chaos chaos-production histories histories-sites lint clean
.PHONY: dist install-sites slurm-site-up kube-site-up test-on-slurm test-beside-slurm

build:
	$(BUILD) -o bin/ ./cmd/...

agents: build $(AGENTS)

$(AGENTS): bin/aloft-agent-linux-%:
	GOOS=linux GOARCH=$* $(BUILD) -o $@ ./cmd/aloft-agent

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST      ?= dist

dist:
	GO='$(GO)' VERSION='$(VERSION)' COMMIT='$(COMMIT)' deploy/dist '$(DIST)' $(PLATFORMS)

hello: build
	bin/aloft launch -y -c hello --infra local --down examples/hello.yaml

# Property tests are seeded; `make test RAPID_SEED=0` draws a new seed.
export RAPID_SEED ?= 1

test test-sites soak bench bench-sites bench-scale chaos chaos-production histories histories-sites: export ALOFT_TEST_BIN := $(CURDIR)/bin

# The tests under test/ run other programs, whose changes Go's test cache cannot see.
test: build
	$(TEST) $$($(GO) list ./... | grep -v '^github.com/aloft-run/aloft/test/')
	$(TEST) -count=1 -timeout 30m ./test/...

FUZZTIME  ?= 30s
FUZZFLAGS ?=

# Go fuzzes one target at a time. An input that fails is saved in its package's testdata/fuzz: commit it with the fix.
fuzz:
	grep -ro --include='*_test.go' '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ name; do \
		$(TEST) "$${file%/*}" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) $(FUZZFLAGS) || exit; \
	done

# Makes the two targets that follow it at once.
SIDE_BY_SIDE = $(MAKE) --no-print-directory --jobs=2 --keep-going

# One after the other, since both use apt.
install-sites:
	test/sites/slurm-site install
	test/sites/kube-site install
	test/services/install

slurm-site-up kube-site-up: %-up: install-sites
	test/sites/$* up

# Brings the sites up for the command that follows, and takes them down however that ends.
THEN_DOWN  = trap 'test/sites/slurm-site down; test/sites/kube-site down' EXIT; trap 'exit 130' HUP INT TERM;
WITH_SITES = $(THEN_DOWN) $(SIDE_BY_SIDE) slurm-site-up kube-site-up &&

test-sites: build
	$(WITH_SITES) $(SIDE_BY_SIDE) test-on-slurm test-beside-slurm

# The packages that use Slurm's hosts take turns. The rest have other hosts, and run meanwhile.
SITE_TEST    = $(TEST) -tags sites -count=1 -timeout 30m -p 1
BESIDE_SLURM = $(addprefix github.com/aloft-run/aloft/test/sites/,pool kube storage deploy postgres bucket)

test-on-slurm:
	$(SITE_TEST) $(filter-out $(BESIDE_SLURM),$(shell $(GO) list -e -tags sites ./test/sites/...))

test-beside-slurm:
	$(SITE_TEST) $(BESIDE_SLURM)

# How long the link stays cut, a job stays in the queue and a shell stays idle.
SOAK ?= 10m

soak: build
	$(WITH_SITES) ALOFT_SOAK=$(SOAK) $(TEST) -tags sites -count=1 -timeout 0 -v ./test/sites/e2e ./test/sites/deploy \
		-run 'WhileTheLinkIsCut|KeepsItsPlace|AnIdleShell|AtAnyMoment|AnUnpackedArchive'

# Parts of benchmarks' names. One that begins with - leaves them out.
BENCH ?=
bench-sites: BENCH = production slurm ssh-pool kube
bench-scale: BENCH = scale

bench bench-sites bench-scale: build
	if [ "$$(id -u)" = 0 ] && [ -e /etc/debian_version ]; then \
		$(MAKE) --no-print-directory install-sites || exit; \
		$(THEN_DOWN) export ALOFT_BENCH_SITES=test/sites; \
	fi; \
	$(GO) run ./test/bench $(BENCH)

CHAOS_SEEDS ?= 2 3 4

chaos: build
	for seed in $(CHAOS_SEEDS); do \
		$(TEST) ./test/e2e -count=1 -timeout 1h -v -run '^TestChaos$$' -chaos.seed $$seed -chaos.jobs 500 -chaos.kills 25 || exit; \
	done

chaos-production: build
	for seed in $(CHAOS_SEEDS); do \
		$(SITE_TEST) ./test/sites/production -v -run '^TestChaos$$' -chaos.seed $$seed -chaos.jobs 500 -chaos.rounds 4 || exit; \
	done

histories: build
	$(TEST) ./test/e2e -count=1 -run '^Test(HistoriesReplay|WorkerPoolScalesAndRolls)$$' -keep-histories $(CURDIR)/workflows/testdata

histories-sites: build
	$(WITH_SITES) $(SITE_TEST) ./test/sites/pool -keep-histories $(CURDIR)/workflows/testdata

lint: $(WORKFLOWCHECK)
	! grep -rn --include='*.go' //nolint .
	$(GO) vet -tags sites ./...
	$(GOLANGCI_LINT) run --build-tags sites ./...
	$(WORKFLOWCHECK) -test=false ./workflows/...

$(WORKFLOWCHECK):
	GOBIN="$(CURDIR)/$(@D)" $(GO) install go.temporal.io/sdk/contrib/tools/workflowcheck@$(WORKFLOWCHECK_VERSION)

clean:
	rm -rf bin
