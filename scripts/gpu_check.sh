#!/usr/bin/env bash
# Level 5: the kernel tests on a real GPU, then compute-sanitizer, then the benchmarks. Needs no network.
# Set PYTHON to choose the interpreter. Arguments go to the benchmarks.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3}
export OMICSGPU_REAL_GPU=1

"$python" -c '
import sys
from omicsgpu.device.arrays import cuda_problem
sys.exit(f"No usable GPU: {cuda_problem()}" if cuda_problem() else 0)'
if ! command -v compute-sanitizer >/dev/null; then
    echo "compute-sanitizer is not on the PATH. It comes with the CUDA toolkit." >&2
    exit 1
fi

"$python" -m pytest -q -m kernel

# CuPy's memory pool would hide an overrun inside one of its large allocations.
pytest_without_pool='
import sys, cupy, pytest
cupy.cuda.set_allocator(None)
sys.exit(pytest.main(sys.argv[1:]))'
sanitized_tests=(tests/test_wavelets.py tests/test_transfer.py)
for tool in memcheck racecheck; do
    compute-sanitizer --tool "$tool" --error-exitcode 1 \
        "$python" -c "$pytest_without_pool" -q -m kernel "${sanitized_tests[@]}"
done

"$python" -m benchmarks --device cuda "$@"
