PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PYTEST := $(BIN)/pytest --numprocesses auto --dist worksteal -q -rs

.PHONY: check test quick docs lint prove zoo speed mutation

## Runs the laws across reference and fast.
check: $(VENV)/installed
	$(BIN)/gradlaw check

## Runs the linters, the proofs and every test.
test: lint prove
	$(PYTEST) $(TEST_OPTIONS)

## Runs the linters, and the tests that are not marked slow: under two minutes.
quick: lint
	$(PYTEST) -m "not slow"

## Writes the pages and tables that follow from the source.
docs: $(VENV)/installed
	PYTHONPATH=docs $(BIN)/python -m generated

lint: $(VENV)/installed-for-development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

prove: $(VENV)/installed-for-development
	$(BIN)/gradlaw prove

## Checks every planted fault and every correct backend, at the standard budget.
zoo: $(VENV)/installed-for-development
	$(BIN)/python benchmarks/zoo.py

## Times fast against inexact libraries.
speed: $(VENV)/installed-for-development
	$(BIN)/python benchmarks/speed.py

## Mutates spec, reference and fast, with the laws and the spec's examples as the only killers.
mutation: $(VENV)/installed-for-development
	PYTHONPATH=tests $(BIN)/python -m mutation

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/installed-for-development: $(VENV)/installed requirements-dev.txt
	$(INSTALL) --requirement requirements-dev.txt
	touch $@
