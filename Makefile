# Everything here needs only Go, gcc and make, as root or not.

BUILD ?= $(shell git rev-parse --short HEAD 2>/dev/null || echo dev)
LINT_VERSION := v2.15.0
NFPM_VERSION := v2.46.0

# NVML's header deprecates calls that go-nvml wraps and Basalt never makes.
export CGO_CFLAGS := -O2 -g -Wno-deprecated-declarations
# Property tests are seeded. RAPID_SEED=0 draws a new seed.
export RAPID_SEED ?= 1
GOBUILD := go build -trimpath -buildvcs=false -tags urfave_cli_no_docs -ldflags '-X basalt/pkg/build.Number=$(BUILD)'

.PHONY: build patch dist demo test test-upgrade test-dist test-race test-clients test-web simulation chaos fuzz cross lint bench clean

# $(call programs,DIR) builds every program. The commands and res are static, since start-up is most of their time.
define programs
	CGO_ENABLED=0 $(GOBUILD) -o $1/ ./cmd/lsfcmd ./cmd/res ./cmd/mbatchd
	CGO_ENABLED=1 $(GOBUILD) -o $1/ ./cmd/lim ./cmd/basalt
	CGO_ENABLED=0 $(GOBUILD) -o $1/compat/ ./cmd/compat
	@for command in $$($1/lsfcmd); do ln -sf lsfcmd $1/$$command; done
	@for command in patchinstall pversions; do ln -sf basalt $1/$$command; done
	@for command in $$($1/compat/compat); do ln -sf compat $1/compat/$$command; done
endef

build:
	$(call programs,bin)

# The package that patchinstall takes, which is also the tarball. It leaves bin as it is.
patch:
	rm -rf dist/build-$(BUILD)
	$(call programs,dist/build-$(BUILD))
	dist/build-$(BUILD)/basalt package $(addprefix --document ,LICENSE README.md CHANGELOG.md $(wildcard docs/*.*)) dist/basalt-$(BUILD).tar.gz
	rm -rf dist/build-$(BUILD)

# The tarball, the deb and the rpm, linked against RHEL 8's glibc. micromamba fetches that, unless SYSROOT names one.
MACHINE = $(shell uname -m)
GLIBC = .tools/glibc-2.28/$(MACHINE)-conda-linux-gnu/sysroot
SYSROOT ?= $(GLIBC)
NFPM := .tools/nfpm-$(NFPM_VERSION)

dist: $(NFPM) $(SYSROOT)
	root=$$(cd $(SYSROOT) && pwd) && CC="gcc '--sysroot=$$root' '-B$$root/usr/lib64'" $(MAKE) patch BUILD=$(BUILD)
	rm -rf dist/tree && mkdir -p dist/tree/basalt dist/tree/completions
	tar -xpzf dist/basalt-$(BUILD).tar.gz -C dist/tree/basalt --strip-components 1 --no-same-owner
	cp -r dist/tree/basalt/man dist/tree/man && gzip -9nr dist/tree/man
	for command in $$(sed -n 's/^complete .* _basalt_complete //p' dist/tree/basalt/misc/completion.bash); do \
		ln -s ../../../lib/basalt/misc/completion.bash dist/tree/completions/$$command; done
	chmod -R go+rX,go-w dist/tree
	for format in deb rpm; do ARCH=$$(go env GOARCH) VERSION=0.$$(git rev-list --count HEAD 2>/dev/null || echo 0) BUILD=$(subst -,.,$(BUILD)) \
		$(NFPM) package --config lsfconf/nfpm.yaml --packager $$format --target dist || exit; done
	rm -rf dist/tree

$(GLIBC):
	micromamba create --yes --quiet --root-prefix .tools/mamba --prefix "$(CURDIR)/.tools/glibc-2.28" \
		--override-channels --channel conda-forge sysroot_linux-$(subst x86_64,64,$(MACHINE))=2.28

$(NFPM):
	GOBIN="$(CURDIR)/.tools" go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)
	mv .tools/nfpm $@

demo: build
	@sh test/demo.sh

test: build
	go test -count=1 ./pkg/... ./test/chaos ./test/simulation
	go test -count=1 -timeout 20m -parallel 4 -v ./test/ >bin/test.log || { grep -v '^=== ' bin/test.log; exit 1; }
	@grep -E '^ *--- |needs root|^ok' bin/test.log

# A rolling patch from the first release, its rollback, and --finalize. It builds that release from the git history.
test-upgrade:
	@sh test/upgrade.sh

# The README's steps from the tarball, the deb, the rpm and a clone, and on glibc 2.28. It takes root.
test-dist: dist $(GLIBC)
	@sh test/dist/run.sh $(BUILD) $(GLIBC)
	$(MAKE) build
	go test -count=1 -v ./test -run KilledAtAnyStep -every-kill

# The same tests, with the race detector in the daemons too.
test-race: build
	CGO_ENABLED=1 $(GOBUILD) -race -o bin/ ./cmd/lim ./cmd/mbatchd
	go test -count=1 -race ./pkg/...
	go test -count=1 -parallel 4 ./test/

# Real workflow tools, which micromamba installs into .tools. CLIENTS="dask mpich" picks some.
test-clients: build
	@sh test/clients/run.sh $(CLIENTS)

# The web page in headless Chromium, and the metrics in Prometheus. It installs both.
test-web: build
	@sh test/web/run.sh

# Every program for other CPUs, with lim tried under qemu. It takes cross compilers. ARCHS=arm64 picks one.
cross:
	@GOBUILD="$(GOBUILD)" sh test/nvml/cross.sh $(ARCHS)

# The seeded simulation, with more seeds than make test runs.
simulation:
	go test -count=1 -timeout 0 -v ./test/simulation -run NoSeed -seeds $(or $(SEEDS),10000)

# Real daemons under faults, in network namespaces. It takes root. CHAOSFLAGS=-h lists the modes.
chaos: build
	go run ./test/chaos $(CHAOSFLAGS)

# Each fuzz target for FUZZTIME, which is five minutes unless it is set. PACKAGES="pkg/conf pkg/job" picks some.
fuzz:
	@sh test/fuzz.sh $(PACKAGES)

lint: .tools/golangci-lint-$(LINT_VERSION)
	$< run ./...

.tools/golangci-lint-$(LINT_VERSION):
	GOBIN="$(CURDIR)/.tools" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv .tools/golangci-lint $@

bench: build
	go run ./test/bench $(BENCHFLAGS)

clean:
	rm -rf bin dist .tools
