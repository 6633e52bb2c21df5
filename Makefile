PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint mutants docs

demo: .venv/product
	$(BIN)/cdeeponet run pendulum --out demo

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

mutants: .venv/installed
	$(BIN)/python tests/mutants.py

docs: .venv/installed
	$(BIN)/mkdocs build --strict

.venv/product: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable ".[all]"
	touch $@

.venv/installed: .venv/product
	$(INSTALL) --editable ".[dev]"
	touch $@
