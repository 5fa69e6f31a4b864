# Each target first installs its missing system packages with scripts/need. REDIS_SERVER selects the server program.

CARGO ?= cargo
TARGET_DIR := $(abspath $(or $(CARGO_TARGET_DIR),target))
MODULE_FILE := libbloomgate.$(if $(filter Darwin,$(shell uname)),dylib,so)
MODULE := $(TARGET_DIR)/release/$(MODULE_FILE)
CLI := $(TARGET_DIR)/release/bloomgate
SERVER = $${REDIS_SERVER:-$$(command -v redis-server || command -v valkey-server)}
VENV := $(TARGET_DIR)/venv
NODE_MODULES := tests/clients/node_modules/.package-lock.json
# Most tests block on a server, so more threads than cores are useful.
export RUST_TEST_THREADS ?= 4
PORT ?= 6379
PREFIX ?= /usr/local
SERVER_TESTS = $(CARGO) test --locked --workspace --test server --
# Skips the ignored tests that need a specific server version. Only that version's target runs them.
SKIP_VERSIONED := --skip redis_8_12:: --skip valkey_9_2::
# Release 0.2.0, from which `test-upgrade` upgrades.
EARLIER_COMMIT := 3863a4a9d2c3497ce4c31e641ff551096a0fbf85
EARLIER_DIR := $(TARGET_DIR)/earlier/$(EARLIER_COMMIT)

.PHONY: test-server test-beside test-postgres test-prometheus test-guava test-redisbloom test-valkey-bloom test-upgrade test-huge test-valgrind soak fuzz bench lint
.PHONY: test-image test-redis-8.12 test-valkey-9.2 earlier-release
.PHONY: build module tool setup run test test-clients lint-python demo package install wheel python-package

build: module tool

module:
	@scripts/need build
	$(CARGO) build --release --locked --package bloomgate

tool:
	@scripts/need build
	$(CARGO) build --release --locked --package bloomgate-cli

wheel: $(VENV)/for/crates/python
	@scripts/need build
	@rm -rf $(TARGET_DIR)/wheels
	$(VENV)/bin/maturin build --release --manifest-path crates/python/Cargo.toml --interpreter $(VENV)/bin/python \
		--target-dir $(TARGET_DIR)/python --out $(TARGET_DIR)/wheels

# Installs the wheel into the virtual environment of the tests, the examples and the benchmark.
python-package: wheel $(VENV)/for/examples
	$(VENV)/bin/pip install --quiet --force-reinstall --no-deps $(TARGET_DIR)/wheels/*.whl

setup:
	@scripts/need build server

run: setup module
	@mkdir -p $(TARGET_DIR)/run
	@# With appendonly enabled the server ignores dump.rdb, so an existing snapshot is copied as the initial AOF.
	@cd $(TARGET_DIR)/run && if [ -e dump.rdb ] && ! ls appendonly* >/dev/null 2>&1; then cp dump.rdb appendonly.aof; fi
	$(SERVER) --bind 127.0.0.1 --port $(PORT) --dir $(TARGET_DIR)/run --loadmodule $(MODULE) --appendonly yes --appendfsync always

test: setup module
	$(CARGO) test --locked --workspace

# Runs only the tests that start a server, for testing another REDIS_SERVER.
test-server: setup module
	$(CARGO) test --locked --workspace --test server --test cli

# Runs the server tests in coexistence mode (`bf-beside yes`), except those whose fixtures or client libraries need
# RedisBloom's command names.
test-beside: setup module
	BESIDE=1 $(CARGO) test --locked --workspace --test server --test cli -- \
		$(addprefix --skip ,redisbloom:: redisbloom_cuckoo:: redisbloom_aof:: golden:: corrupt_redisbloom past_last_possible_table piped_format_1_aof recipes:: redis_rs::)

# REDIS_SERVER must name that version of the server. The Redis 8.12 tests also need REDISBLOOM_SO.
test-redis-8.12: test-server
	$(CARGO) test --locked --workspace --test server --test cli -- --ignored redis_8_12::

test-valkey-9.2: test-server
	$(CARGO) test --locked --workspace --test server --test cli -- --ignored valkey_9_2::

# Runs the tests that need Python or Node.js.
test-clients: setup module python-package $(VENV)/for/tests/clients $(NODE_MODULES)
	PYTHON=$(VENV)/bin/python $(CARGO) test --locked --workspace --test cli -- --ignored --skip postgres:: --skip prometheus:: --skip redisbloom:: --skip valkey_bloom:: --skip upgrade:: $(SKIP_VERSIONED)

test-postgres: setup module
	@scripts/need postgres
	$(CARGO) test --locked --workspace --test cli -- --ignored postgres:: $(SKIP_VERSIONED)

test-prometheus: setup module
	@scripts/need prometheus
	$(CARGO) test --locked --workspace --test cli -- --ignored prometheus:: $(SKIP_VERSIONED)
	BESIDE=1 $(CARGO) test --locked --workspace --test cli -- --ignored prometheus::exporter_serves $(SKIP_VERSIONED)

test-guava: setup module
	@scripts/need java
	$(SERVER_TESTS) --ignored guava:: $(SKIP_VERSIONED)

test-redisbloom: setup module
	$(CARGO) test --locked --workspace --test server --test cli -- --ignored redisbloom rollback:: $(SKIP_VERSIONED)

# REDIS_SERVER must name Valkey, and VALKEY_BLOOM_SO a build of valkey-bloom.
test-valkey-bloom: setup module
	$(CARGO) test --locked --workspace --test server --test cli -- --ignored valkey_bloom:: $(SKIP_VERSIONED)

# Tests against release 0.2.0. Setting EARLIER_SO and EARLIER_TOOL to its module and CLI skips building that release.
test-upgrade: setup module $(if $(and $(EARLIER_SO),$(EARLIER_TOOL)),,earlier-release)
	EARLIER_SO="$(abspath $(or $(EARLIER_SO),$(EARLIER_DIR)/target/debug/$(MODULE_FILE)))" \
		EARLIER_TOOL="$(abspath $(or $(EARLIER_TOOL),$(EARLIER_DIR)/target/debug/bloomgate))" \
		$(CARGO) test --locked --workspace --test cli -- --include-ignored upgrade:: $(SKIP_VERSIONED)

earlier-release:
	@scripts/need build
	CARGO=$(CARGO) scripts/build-earlier-release $(EARLIER_COMMIT) $(EARLIER_DIR)

# Needs root. IMAGE_SERVERS lists the server programs for the stand-in base images.
test-image: setup
	@scripts/need image
	$(CARGO) fetch --locked
	$(CARGO) build --locked --package bloomgate-test-module
	image/test $(TARGET_DIR)/image $(TARGET_DIR)/debug/libbloomgate_test_module.so $(or $(IMAGE_SERVERS),$(SERVER))

# Needs 4 GB of memory.
test-huge: setup module
	$(SERVER_TESTS) --ignored huge:: --test-threads 1 --nocapture $(SKIP_VERSIONED)

test-valgrind: setup module
	@scripts/need valgrind
	scripts/valgrind $(SERVER_TESTS)

soak: setup module
	SOAK_FAULTS=$${SOAK_FAULTS:-240} $(SERVER_TESTS) soak:: --nocapture

# Runs each fuzz target for FUZZ_SECONDS, FUZZ_JOBS at a time. RUSTC_BOOTSTRAP enables the unstable address sanitizer.
fuzz: export RUSTC_BOOTSTRAP = 1
fuzz: export ASAN_OPTIONS = quarantine_size_mb=32
fuzz:
	@scripts/need build
	@$(CARGO) fuzz --version >/dev/null 2>&1 || $(CARGO) install cargo-fuzz --locked
	$(CARGO) fuzz build --debug-assertions --codegen-units 16
	$(CARGO) fuzz list | xargs -P $${FUZZ_JOBS:-2} -I {} $(CARGO) fuzz run --debug-assertions --codegen-units 16 {} -- \
		-max_total_time=$${FUZZ_SECONDS:-600} -rss_limit_mb=1024 -malloc_limit_mb=64 -timeout=10 -verbosity=0 -print_final_stats=1

# REDISBLOOM_SO names the RedisBloom module to compare with. SUITES selects from the suites in docs/benchmark.md.
bench:
	@$(MAKE) setup build $(if $(filter python,$(or $(SUITES),python)),python-package $(VENV)/for/crates/bench) >&2
	@PYTHON=$(VENV)/bin/python $(CARGO) run --release --locked --package bloomgate-bench -- $(SUITES)

lint: lint-python
	@scripts/need build
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	cd fuzz && $(CARGO) fmt --check && $(CARGO) clippy --locked --all-targets -- -D warnings
	cd crates/python && $(CARGO) fmt --check && $(CARGO) clippy --locked --target-dir $(TARGET_DIR)/python -- -D warnings
	RUSTDOCFLAGS="-D warnings" $(CARGO) doc --locked --workspace --no-deps --document-private-items

lint-python: $(VENV)/for/tests/clients
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check --exclude '*.md' .
	$(VENV)/bin/mypy --exclude-gitignore --exclude '^tests/' --disallow-untyped-defs .

demo: setup build python-package
	@BLOOMGATE_TOOL=$(CLI) scripts/with-server $(SERVER) $(MODULE) $(VENV)/bin/python examples/$(or $(EXAMPLE),cache_guard).py

package: build
	@CARGO=$(CARGO) scripts/package $(MODULE) $(CLI) $(TARGET_DIR)/dist

# Builds only if a binary is missing, so that `make build && sudo make install` needs no Rust toolchain for root.
install:
	@[ -e $(MODULE) ] && [ -e $(CLI) ] || $(MAKE) build
	install -d "$(DESTDIR)$(PREFIX)/bin" "$(DESTDIR)$(PREFIX)/lib" "$(DESTDIR)$(PREFIX)/share/bloomgate"
	install $(CLI) "$(DESTDIR)$(PREFIX)/bin"
	install $(MODULE) "$(DESTDIR)$(PREFIX)/lib"
	$(CLI) man "$(DESTDIR)$(PREFIX)/share/man/man1"
	cd "$(DESTDIR)$(PREFIX)/share" && install -d bash-completion/completions zsh/site-functions fish/vendor_completions.d \
		&& $(CLI) completions bash > bash-completion/completions/bloomgate \
		&& $(CLI) completions zsh > zsh/site-functions/_bloomgate \
		&& $(CLI) completions fish > fish/vendor_completions.d/bloomgate.fish
	install -m 644 examples/prometheus/* LICENSE-MIT LICENSE-APACHE "$(DESTDIR)$(PREFIX)/share/bloomgate"
	sed 's|\./libbloomgate.so|"$(PREFIX)/lib/$(MODULE_FILE)"|' examples/bloomgate.conf \
		> "$(DESTDIR)$(PREFIX)/share/bloomgate/bloomgate.conf"

# A stamp file, which records that the packages in a directory's requirements.txt are installed.
$(VENV)/for/%: %/requirements.txt examples/requirements.txt
	@scripts/need python
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement $<
	@mkdir -p $(@D) && touch $@

$(NODE_MODULES): tests/clients/package-lock.json
	cd tests/clients && npm ci --no-audit --no-fund
