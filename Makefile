PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check local

demo: .venv/installed
	$(BIN)/faircall eval web-search

test: .venv/installed-dev
	$(BIN)/pytest -n 2

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

local: .venv/installed
	$(BIN)/pip install --quiet --editable ".[local]"

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev,local,ray]"
	touch $@
