# Ray has no build for a later Python than this one.
PYTHON ?= $(shell command -v python$(file < .python-version) || echo python3)
BIN := .venv/bin
FUZZ_SECONDS ?= 600
SEED ?= 0

.PHONY: run test test-latest lint bench soak setup

run: .venv/core  ## the main job, on generated data
	$(BIN)/python -m benchmarks.data data/orders.csv
	$(BIN)/python examples/orders.py data/orders.csv data

test: setup
	$(BIN)/pytest -q -n 2

test-latest:  ## on Python 3.15, the tests of what each version changes: bytecode and pickling
	python3.15 -m venv .venv-latest
	.venv-latest/bin/pip install --quiet --disable-pip-version-check --editable . hypothesis pytest-timeout pytest-xdist
	.venv-latest/bin/pytest -q -n 2 tests/engine/translate tests/engine/test_helpers.py \
		tests/engine/test_row_loop.py tests/engine/test_shipping.py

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
	$(BIN)/python -m soak.records $(FUZZ_SECONDS) $(SEED)
	$(BIN)/python -m soak.layouts $(FUZZ_SECONDS) $(SEED)
	$(BIN)/python -m soak.functions $(FUZZ_SECONDS) $(SEED)
	$(BIN)/python -m soak.scripts $(FUZZ_SECONDS) $(SEED)

setup: .venv/installed

.venv/core: WANTED := .
.venv/installed: WANTED := .[dev]
.venv/core .venv/installed: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable "$(WANTED)"
	touch $@
