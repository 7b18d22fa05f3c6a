# Programs come from PATH, or are installed from conda-forge into TOOLS.
TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/fleetwave/tools
export FLEETWAVE_TOOLS := $(TOOLS)
export PATH := $(PATH):$(TOOLS)/bin

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
HISTORIES ?= 100000
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
CHARTS ?= cmd/internal/conformance/testdata/charts $(wildcard ../shared/samples/charts)
DIST ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
IMAGE_REPOSITORY ?= ghcr.io/fleetwave/fleetwave
IMAGE ?= fleetwave:$(or $(VERSION),latest)
BUILDER ?= $(shell command -v docker || command -v podman || command -v buildah)
SHA256 = $$(command -v sha256sum || echo shasum -a 256)

package.etcd                    := etcd=3.4.16
package.kube-apiserver          := kubernetes-server=1.34.3
package.kube-controller-manager := kubernetes-server=1.34.3
package.kubectl                 := kubernetes-client=1.34.3
package.kustomize               := kustomize=5.8.1
package.helm                    := kubernetes-helm=4.2.0
package.gitea                   := gitea=1.25.5
package.prometheus              := prometheus=2.34.0
package.sops                    := go-sops=3.13.1
package.vault                   := vault=2.0.1
package.cosign                  := cosign=3.0.4
package.flux                    := flux=2.8.8
package.promtool                := prometheus=2.34.0
package.syft                    := syft=1.44.0
package.actionlint              := actionlint=1.7.12
package.golangci-lint           := golangci-lint=2.12.2

# The web page's tests judge it with axe-core. The program itself needs nothing from npm.
AXE := $(TOOLS)/axe-core/node_modules/axe-core/axe.min.js

CONTROL_PLANE := tool-etcd tool-kube-apiserver tool-kube-controller-manager

# SOPS links Google's storage client. This leaves out a part of it that Fleetwave cannot reach, and that is a tenth of all there is to compile.
export GOFLAGS := $(strip $(filter-out -tags=disable_grpc_modules,$(shell go env GOFLAGS)) -tags=disable_grpc_modules)

# Whatever is compiled without the race detector has these settings, and so shares one cache.
# With cgo, kustomize's support for Go plugins would keep every unused function in the program.
PLAIN = CGO_ENABLED=0 GOFLAGS='$(GOFLAGS) -trimpath'

# SERVED packages start servers, and run one at a time. PURE ones start no goroutine, so they have no race to detect.
SERVED := ./cmd/internal/conformance ./cmd/internal/e2e ./internal/remote/artifact ./internal/remote/forge ./internal/remote/sops ./internal/testbed/sandbox
PURE := ./apply/decide/... $(filter-out %/server,$(wildcard ./apply/internal/*)) ./internal/model/... ./status/...
except = $(filter-out $(shell go list $(1)),$(shell go list ./...))

.PHONY: build compile dist release image demo sandbox clusters quick test conformance soak bench lint clean
.NOTPARALLEL:

## build: bin/fleetwave and bin/fleetwave-sandbox
build:
	$(PLAIN) go build -ldflags '-X main.version=$(VERSION)' -o bin/ ./cmd/...

## compile: fills the build cache for lint and test. With less collecting of garbage, the compiler takes a fifth less time
compile:
	GOGC=400 $(PLAIN) go list -export -deps -test ./... >/dev/null
	GOGC=400 go list -race -export -deps -test ./... >/dev/null

## dist: an archive for each of PLATFORMS, with checksums
dist:
	rm -rf '$(DIST)' && mkdir -p '$(DIST)'
	set -e; for platform in $(PLATFORMS); do \
	  name=fleetwave_$(VERSION)_$${platform%/*}_$${platform#*/}; \
	  $(PLAIN) GOOS=$${platform%/*} GOARCH=$${platform#*/} \
	    go build -ldflags '-s -w -X main.version=$(VERSION)' -o '$(DIST)'/$$name/ ./cmd/fleetwave; \
	  cp README.md '$(DIST)'/$$name/; \
	  tar -czf '$(DIST)'/$$name.tar.gz -C '$(DIST)'/$$name fleetwave README.md; \
	  rm -r '$(DIST)'/$$name; \
	done
	cd '$(DIST)' && $(SHA256) *.tar.gz > checksums.txt

## release: all that a tag publishes but the image: dist, an SBOM for each archive, and the chart. VERSION is such as v1.2.3
release: tool-helm tool-syft dist
	set -e; cd '$(DIST)'; for archive in *.tar.gz; do \
	  SYFT_CHECK_FOR_APP_UPDATE=false syft scan --quiet --source-name fleetwave --source-version '$(VERSION)' \
	    "file:$$archive" --output "spdx-json=$${archive%.tar.gz}.spdx.json"; \
	done
	cp -R examples/chart '$(DIST)'/chart
	sed 's|ghcr.io/fleetwave/fleetwave|$(IMAGE_REPOSITORY)|' examples/chart/values.yaml > '$(DIST)'/chart/values.yaml
	helm package '$(DIST)'/chart --version '$(VERSION:v%=%)' --app-version '$(VERSION)' --destination '$(DIST)'
	rm -r '$(DIST)'/chart
	cd '$(DIST)' && $(SHA256) *.tar.gz *.spdx.json *.tgz > checksums.txt

## image: the Dockerfile, as IMAGE
image:
	$(or $(BUILDER),$(error install docker, podman or buildah)) build $(BUILD_FLAGS) --build-arg VERSION='$(VERSION)' --tag '$(IMAGE)' .

## demo: a release, a bad release and its rollback, on three real API servers or else on simulated ones. With STAY=1, you approve one
demo: build
	@$(MAKE) --silent $(CONTROL_PLANE) 2>/dev/null || true
	@bin/fleetwave-sandbox demo $(if $(STAY),--stay) $(if $(LISTEN),--listen $(LISTEN))

## sandbox: the same fleet, kept running for you to push to
sandbox: build $(CONTROL_PLANE) tool-kubectl
	@bin/fleetwave-sandbox up --example examples/shop

## clusters: three empty clusters, for the tutorial
clusters: build $(CONTROL_PLANE) tool-kubectl
	@bin/fleetwave-sandbox up

## quick: the tests that need no server and compile nothing of their own
quick: tool-kustomize tool-helm tool-sops tool-flux
	@$(PLAIN) go test -vet=off -skip 'EachGuard|InABrowser' $(call except,$(SERVED))

## test: every test, with the race detector wherever there are goroutines
test: $(CONTROL_PLANE) tool-kubectl tool-kustomize tool-helm tool-gitea tool-prometheus tool-promtool tool-sops tool-vault tool-cosign tool-flux tool-syft $(AXE)
	$(PLAIN) go test -vet=off -count=1 $(PURE)
	@go test -vet=off -count=1 -race -timeout 20m $(call except,$(SERVED) $(PURE))
	go test -vet=off -count=1 -race -timeout 20m -p 1 $(SERVED)

## conformance: what Fleetwave does with the charts in CHARTS, against what helm does; CONFORMANCE holds more flags
conformance: build $(CONTROL_PLANE) tool-helm
	bin/fleetwave-sandbox conformance --values cmd/internal/conformance/testdata/values $(CONFORMANCE) $(CHARTS)

## soak: HISTORIES seeded histories of faults, shared among JOBS processes
soak:
	$(PLAIN) go test -c -o bin/simulation ./cmd/internal/simulation
	seq 0 1000 $$(($(HISTORIES) - 1)) | xargs -P $(JOBS) -I{} env GOMAXPROCS=1 GOGC=1600 bin/simulation -test.v -test.run Promises -seed {} -histories 1000 -failures 1000

## bench: speed, requests and memory, beside a bare client-go loop, helm and kubectl
bench: build $(CONTROL_PLANE) tool-kubectl tool-helm tool-kustomize tool-sops
	bin/fleetwave-sandbox bench $(BENCH)

## lint: golangci-lint, go vet, and the linters of the chart and the release workflow
lint: tool-golangci-lint tool-helm tool-actionlint
	helm lint --strict --quiet examples/chart --set settings.repo=https://git.example.com/fleet.git
	actionlint .github/workflows/*.yaml
	$(PLAIN) golangci-lint run ./...
	$(PLAIN) go vet ./...

clean:
	rm -rf bin dist

$(AXE):
	npm install --silent --ignore-scripts --no-audit --no-fund --prefix '$(TOOLS)/axe-core' axe-core@4.14.1

tool-%:
	@command -v $* >/dev/null || { \
	  conda=$$(command -v micromamba || command -v mamba || command -v conda) || { \
	    echo "$* is not on PATH. Install it, or install micromamba, mamba or conda and run make again." >&2; exit 1; }; \
	  prefix='$(TOOLS)/$(subst =,-,$(package.$*))'; \
	  if [ ! -x "$$prefix/bin/$*" ]; then \
	    echo "Installing $(package.$*) into $$prefix"; rm -rf "$$prefix"; \
	    "$$conda" create --yes --quiet --prefix "$$prefix" --override-channels --channel conda-forge $(package.$*) >/dev/null || exit 1; \
	  fi; \
	  mkdir -p '$(TOOLS)/bin' && ln -sf "$$prefix/bin/$*" '$(TOOLS)/bin/$*'; }
