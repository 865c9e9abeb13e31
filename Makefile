PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-all lint results

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/harness demo

test: install
	$(BIN)/pytest -q -n 2 -m 'not slow'

test-all: test
	$(BIN)/pytest -q -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

results: install
	$(BIN)/harness snapshot --update
	$(BIN)/harness table --out results
	$(BIN)/python docs/catalogue.py > docs/catalogue.md
