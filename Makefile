PYTHON ?= python3
DEVICE ?= cuda
BIN := .venv/bin
TARGETS := $(foreach system,linux darwin windows,$(system)-x86_64 $(system)-aarch64)
# Each test process would otherwise compile PyTorch again, which takes seconds.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run install test quick pytest test-gpu test-arm test-installs lint wheels benchmark-tools

run: .venv/package
	$(BIN)/digitlab

install: .venv/package .venv/dev node_modules

# The linters mostly use one core, so they run beside the tests.
test:
	$(MAKE) --jobs=2 install
	$(MAKE) --jobs=2 lint pytest

quick: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(MAKE) pytest PYTEST_OPTIONS="-m quick"

# A third worker keeps two cores busy while the browser tests wait.
pytest: install
	$(BIN)/pytest --numprocesses=3 --dist=loadfile --no-loadscope-reorder $(PYTEST_OPTIONS)

# It fails if the device is missing. Name another as in `make test-gpu DEVICE=mps`.
test-gpu: .venv/package .venv/dev
	DIGITLAB_DEVICE=$(DEVICE) $(BIN)/pytest -m gpu $(patsubst %,tests/test_%.py,engines gpu resuming)

test-arm: .venv/pip
	.ci/try_arm $(BIN)/pip

test-installs: .venv/pip
	$(BIN)/pip install --quiet uv
	.ci/try_installs $(CURDIR)/$(BIN)/uv

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

wheels: .venv/pip
	for target in $(TARGETS); do \
		DIGITLAB_TARGET=$$target $(BIN)/pip wheel --quiet --no-deps --wheel-dir dist . || exit; \
	done

benchmark-tools: .venv/package .venv/benchmarks

.venv/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	touch $@

# Installing compiles the kernel, so a change to it installs again.
.venv/package: .venv/pip pyproject.toml hatch_build.py $(wildcard kernel/*)
	$(BIN)/pip install --quiet --editable .
	touch $@

# These wait for the package, since two pips must not write to one environment at once.
# Most of PyTorch's and JAX's modules are never imported, so none is compiled beforehand.
.venv/dev .venv/benchmarks: .venv/pip pyproject.toml | .venv/package
	$(BIN)/pip install --quiet --no-compile --group $(@F)
	touch $@

node_modules: package.json
	npm install --silent --no-audit --no-fund
	touch $@
