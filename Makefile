PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint lowest mutants docs

demo: .venv/product
	$(BIN)/cdeeponet run pendulum --out demo

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lowest: .venv/installed
	$(INSTALL) uv
	$(BIN)/uv venv --quiet --allow-existing --seed --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip compile --quiet pyproject.toml --extra hdf5 --extra meshes --extra netcdf --extra onnx \
		--extra tables --extra testing --resolution lowest-direct --no-deps --output-file .venv/lowest/versions.txt --upgrade
	$(BIN)/uv pip install --quiet --python .venv/lowest --constraint .venv/lowest/versions.txt \
		--editable ".[dev]"
	OMP_NUM_THREADS=1 .venv/lowest/bin/pytest -q --numprocesses 2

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
