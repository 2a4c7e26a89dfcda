PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# There is a test process for each core, so the libraries' own threads would only wait for each other.
ONE_THREAD = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 NUMBA_NUM_THREADS=1
# A file's tests stay in one process, where they share their fixtures and compiled code.
PYTEST = pytest -n auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder
OLDEST_TESTS = tests/data $(addprefix tests/test_,$(addsuffix .py,\
	cli damage estimators evaluate fixtures folds_and_metrics joint_estimators markers model outcome_markers \
	outcome_metrics outcome_pages own_folds results store validation voom))

# pip compiles no bytecode below, since most modules are never imported. So Python must keep what it compiles.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-oldest lint benchmark

demo: $(VENV)/.runtime
	$(BIN)/omicsgpu demo

test: $(VENV)/.test
	$(ONE_THREAD) $(BIN)/$(PYTEST) -m "not slow" $(PYTEST_ARGS)

test-slow: $(VENV)/.test
	$(ONE_THREAD) $(BIN)/$(PYTEST) -m slow $(PYTEST_ARGS)

# The tests that lean most on other libraries, with each dependency at the oldest version that pyproject.toml admits.
test-oldest: $(VENV)/.lint
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(VENV)/oldest
	$(BIN)/uv pip install --quiet --python $(VENV)/oldest --resolution lowest-direct --editable .
	$(BIN)/uv pip install --quiet --python $(VENV)/oldest hypothesis openpyxl pytest pytest-xdist xlwt
	$(ONE_THREAD) $(VENV)/oldest/bin/$(PYTEST) -m "not kernel" -k "not relieff" $(OLDEST_TESTS) $(PYTEST_ARGS)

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
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[$*]"
	touch $@
