#!/usr/bin/env bash
# Usage: sanitize.sh TOOL PYTHON TEST_FILE...
# Runs the files' GPU tests under a tool of compute-sanitizer. gpu_check.sh calls it.
set -euo pipefail

# CuPy's memory pool would hide an overrun inside one of its large allocations.
pytest_without_pool='
import sys, cupy, pytest
cupy.cuda.set_allocator(None)
sys.exit(pytest.main(sys.argv[1:]))'

exec compute-sanitizer --tool "$1" --error-exitcode 1 "$2" -c "$pytest_without_pool" \
    -q -m kernel -p tests.gpu.missing_packages "${@:3}"
