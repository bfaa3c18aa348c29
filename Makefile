TARGET := $(or $(CARGO_TARGET_DIR),target)
install = $(if $(filter 0,$(shell id -u)),,sudo) sh -c 'apt-get update && apt-get install -y --no-install-recommends $(1)'

.PHONY: demo check test lint bench soak oracle oracle-what-if manifests test-in-cluster test-install build release chromium iproute2 oracle-nomad

demo: build ## Label nodes, explain a stuck pod, switch to IDs and fail a zone, on a local control plane
	$(TARGET)/debug/demo

check: lint build chromium ## Lint, and the quick tests
	cargo test --locked --workspace --no-fail-fast --lib --bins --test decisions --test cli
	cargo test --locked --workspace --doc
	cargo test --locked --workspace --no-fail-fast --test packaging --test tools -- \
	  chart:: lint:: pass_promtool its_completions download:: processes::

test: build chromium iproute2 ## Unit, property, command-line, browser and end-to-end tests
	cargo test --locked --workspace --no-fail-fast

lint: ## rustfmt, clippy and rustdoc, with warnings denied
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked --no-default-features -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --locked --no-deps --workspace --exclude zonewise --exclude zonewise-e2e

bench: release ## Every benchmark; choose with ARGS='files --nodes 500'
	$(TARGET)/release/bench $(ARGS)

soak: release ## 20,000 node joins and leaves, and recovery times after outages
	$(TARGET)/release/soak $(ARGS)

oracle: build ## Compare `explain` with the real scheduler and controllers: 2,000 pods, 228 workloads and 300 cures
	ZONEWISE_ORACLE_PODS=2000 ZONEWISE_ORACLE_ROUNDS=6 ZONEWISE_ORACLE_STUCK=300 \
	  cargo test --locked --workspace --test scheduler -- --nocapture a_pending_pod workloads:: cures::

oracle-what-if: build ## Compare `what-if` with real controllers on 200 generated scenarios
	ZONEWISE_WHAT_IF_SCENARIOS=200 ZONEWISE_WHAT_IF_UPGRADES=48 ZONEWISE_WHAT_IF_CURES=12 \
	  cargo test --locked --workspace --test what_if -- --nocapture --test-threads=1

oracle-nomad: build iproute2 ## Compare `explain` with a real Nomad server on 2,000 generated jobs
	ZONEWISE_NOMAD_JOBS=2000 cargo test --locked --workspace --test nomad -- --nocapture explain_finds

manifests: ## Render manifests/install.yaml from the chart
	helm template zonewise manifests/chart --namespace zonewise --set createNamespace=true > manifests/install.yaml

test-in-cluster: build ## The image and the chart on a real kubelet; needs root
	$(TARGET)/debug/in-cluster

test-install: ## `cargo install` from git and from the packaged crates
	e2e/tests/packaging/cargo-install.sh

build:
	cargo build --locked --workspace

release:
	cargo build --locked --release --workspace

chromium:
	@command -v chromium || command -v chromium-browser || command -v google-chrome || \
	  $(call install,chromium fonts-dejavu-core)

iproute2:
	@PATH="$$PATH:/usr/sbin:/sbin" command -v ip || $(call install,iproute2)
