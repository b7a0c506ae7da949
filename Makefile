PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint benchmark-tools

run: .venv/package
	$(BIN)/digitlab

test: lint
	$(BIN)/pytest

lint: .venv/package .venv/dev node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

benchmark-tools: .venv/package .venv/benchmarks

.venv/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	touch $@

# Installing compiles the kernel, so a change to it installs again.
.venv/package: .venv/pip pyproject.toml hatch_build.py $(wildcard kernel/*)
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev .venv/benchmarks: .venv/pip pyproject.toml
	$(BIN)/pip install --quiet --group $(@F)
	touch $@

node_modules: package.json
	npm install --silent --no-audit --no-fund
	touch $@
