# Each target does its own set-up, in a virtual environment. It needs only Python 3.11 or later.
PYTHON ?= python3
# Passed on to the command, as in `make demo ARGS="--agents 200"` or `make test ARGS="tests/cli"`.
ARGS ?=
# With `make test UV=uv`, uv fills the environments, in a fraction of pip's time.
UV ?=

DEMO := .venv-demo
DEV := .venv-dev
PEERS := .venv-peers
OIDC := $(DEV)/node_modules/oidc-provider/package.json
TYPESCRIPT := clients/typescript
NODE_MODULES := $(TYPESCRIPT)/node_modules/ready

.PHONY: help demo dev test lint types docs bench chaos llama constraints clean

help:
	@echo "make demo         a real server on scratch data, with a sample agent"
	@echo "make test         every test; it names those that it skips for want of PostgreSQL, PgBouncer, Chromium, Node, nginx or jq"
	@echo "make lint         ruff, mypy and the import rules; with Node, also tsc and Biome"
	@echo "make types        write the TypeScript client's types from the OpenAPI document"
	@echo "make docs         write the manual's reference tables from the code"
	@echo "make bench        the benchmark, beside the peers; ARGS=--help lists its scenarios"
	@echo "make chaos        crashes and outages under load"
	@echo "make llama        the gateway against a real model server; needs llama.cpp's llama-server on the PATH"
	@echo "make dev          only set up $(DEV)"
	@echo "make constraints  pin the newest versions in constraints.txt"
	@echo "make clean        delete the virtual environments"

demo: $(DEMO)/ready
	@$(DEMO)/bin/approvals demo $(ARGS)

dev: $(DEV)/ready

# Four workers even on two cores, since the tests wait for servers for much of their time.
test: dev $(OIDC) $(NODE_MODULES)
	$(DEV)/bin/python -m pytest --numprocesses 4 --dist worksteal $(ARGS)

lint: dev $(NODE_MODULES)
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/lint-imports --no-logo
	$(DEV)/bin/mypy
	$(if $(shell command -v npm),npm run --silent --prefix $(TYPESCRIPT) lint,@echo "Skipped tsc and Biome: Node is not installed.")

types: dev $(NODE_MODULES)
	$(DEV)/bin/python -m tests.typescript.schemas

docs: dev
	$(DEV)/bin/python -m tests.references

bench: $(PEERS)/ready

bench chaos: dev
	$(DEV)/bin/python -m tests.$@ $(ARGS)

llama: dev
	@command -v llama-server >/dev/null || { echo "This needs llama.cpp's llama-server on the PATH."; exit 1; }
	$(DEV)/bin/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt gguf==0.19.0
	$(DEV)/bin/python -m pytest tests/gateway/llama_cpp.py $(ARGS)

constraints:
	$(call install,$(DEV),--editable ".[dev]")
	$(DEV)/bin/python -m pip freeze --exclude-editable > constraints.txt
	touch $(DEV)/ready

clean:
	rm -rf $(DEMO) $(DEV) $(PEERS) $(TYPESCRIPT)/node_modules

$(DEMO)/ready: pyproject.toml constraints.txt
	$(call install,$(DEMO),--constraint constraints.txt --editable .)
	@touch $@

$(DEV)/ready: pyproject.toml constraints.txt
	$(call install,$(DEV),--constraint constraints.txt --editable ".[dev]")
	@touch $@

# Without Node these two fail, and the tests that need them are skipped.
$(OIDC): $(DEV)/ready
	-npm install --silent --ignore-scripts --no-package-lock --prefix $(DEV) oidc-provider@8.8.1 && touch $@

$(NODE_MODULES): $(TYPESCRIPT)/package.json
	-cd $(TYPESCRIPT) && npm install --silent --ignore-scripts --no-audit && touch $(abspath $@)

$(PEERS)/ready: tests/bench/peers/requirements.txt
	$(call install,$(PEERS),--requirement $<)
	-npm install --silent --ignore-scripts --prefix $(PEERS) cc-safety-net@2.4.5
	@touch $@

define install
@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "This needs Python 3.11 or later: make PYTHON=python3.12 ...")'
@echo "Installing into $(1), which takes a minute the first time."
@$(PYTHON) -m venv --clear $(1)
@$(if $(UV),$(UV) pip install --python $(1),$(1)/bin/python -m pip install --disable-pip-version-check --no-compile) --quiet $(2)
endef
