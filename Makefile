PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench soak setup

run: .venv/core  ## the main job, on generated data
	$(BIN)/python -m benchmarks.data data/orders.csv
	$(BIN)/python examples/orders.py data/orders.csv data

test: setup
	$(BIN)/pytest -q -n 2

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict

bench: setup
	$(BIN)/python -m compileall -q fanfold
	$(BIN)/python -m benchmarks.harness
	$(BIN)/pytest -q benchmarks --benchmark-columns=min,median --benchmark-sort=name

soak: setup
	$(BIN)/python -m soak.faults
	$(BIN)/python -m soak.leaks

setup: .venv/installed

.venv/core: WANTED := .
.venv/installed: WANTED := .[dev]
.venv/core .venv/installed: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable "$(WANTED)"
	touch $@
