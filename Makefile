PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
QUICK_TESTS = tests/data $(addprefix tests/test_,$(addsuffix .py,\
	cli damage estimators evaluate fixtures folds_and_metrics markers model own_folds results store validation voom))

.PHONY: demo test test-oldest lint benchmark

demo: $(VENV)/.runtime
	$(BIN)/omicsgpu demo

test: $(VENV)/.test
	$(BIN)/pytest -n auto --maxprocesses 8 --dist loadgroup $(PYTEST_ARGS)

# The quick tests, with each dependency at the oldest version that pyproject.toml admits.
test-oldest: $(VENV)/.lint
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(VENV)/oldest
	$(BIN)/uv pip install --quiet --python $(VENV)/oldest --resolution lowest-direct --editable .
	$(BIN)/uv pip install --quiet --python $(VENV)/oldest hypothesis openpyxl pytest pytest-xdist xlwt
	$(VENV)/oldest/bin/pytest -n auto --maxprocesses 8 -m "not kernel" -k "not relieff" $(QUICK_TESTS) $(PYTEST_ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(VENV)/.benchmark
	$(BIN)/python -m benchmarks $(BENCHMARK_ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable .
	touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
