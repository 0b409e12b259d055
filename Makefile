PYTHON ?= python3
BIN := .venv/bin

# A server that is not on the PATH is installed from conda-forge. Each gets a folder of its own:
# in a shared one, Ollama loads llama.cpp's copy of ggml and crashes.
SERVERS := .servers/ollama/bin/ollama .servers/llama.cpp/bin/llama-server
MISSING := $(foreach path,$(SERVERS),$(if $(shell command -v $(notdir $(path))),,$(path)))

.PHONY: demo test test-servers check local fits

demo: .venv/installed
	$(BIN)/faircall eval web-search

test: .venv/installed-dev
	$(BIN)/pytest -n 2

test-servers: .venv/installed-dev $(MISSING)
	PATH="$$PATH:$(CURDIR)/.servers/ollama/bin:$(CURDIR)/.servers/llama.cpp/bin" $(BIN)/pytest tests/servers

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

local: .venv/installed
	$(BIN)/pip install --quiet --editable ".[local]"

fits: .venv/installed
	$(BIN)/python scripts/fit_starters.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev,local,ray]"
	touch $@

$(SERVERS): PACKAGE = $(word 2,$(subst /, ,$@))
$(SERVERS):
	@command -v micromamba >/dev/null || { echo "Put $(@F) on the PATH, or micromamba to install it." >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/.servers/$(PACKAGE)" --override-channels --channel conda-forge '$(PACKAGE)=*=cpu*'
