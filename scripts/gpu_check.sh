#!/usr/bin/env bash
# Level 5: the checks on a real GPU. Needs no network. Set PYTHON to choose the interpreter.
set -euo pipefail
cd "$(dirname "$0")/.."

usage="Usage: $0 [--only REGEX] [--rehearse]
The most telling checks, in eight minutes at most. The table goes to \$OUT, or else to results/.

Or: $0 PART... [OPTIONS OF THE BENCHMARKS]
The parts are tests, memcheck, racecheck and benchmarks. Each is stopped, and fails, after LIMIT (570s; 0 for none)."
parts=()
while [[ $# -gt 0 ]]; do
    case $1 in
        tests | memcheck | racecheck | benchmarks) parts+=("$1") && shift ;;
        -h | --help) echo "$usage" && exit ;;
        -*) break ;;
        *) echo "Unknown part '$1'. $usage" >&2 && exit 2 ;;
    esac
done

python=${PYTHON:-python3}
if [[ ${#parts[@]} -eq 0 ]]; then
    # It keeps to its own time. This limit is for when it cannot.
    exec timeout --foreground --kill-after 6 472 "$python" -m benchmarks.gpu_check "$@"
fi
export OMICSGPU_REAL_GPU=1

"$python" -c '
import sys
from omicsgpu.device.arrays import cuda_problem
sys.exit(f"No usable GPU: {cuda_problem()}" if cuda_problem() else 0)'
if [[ ${parts[*]} == *check* ]] && ! command -v compute-sanitizer >/dev/null; then
    echo "compute-sanitizer is not on the PATH. It comes with the CUDA toolkit." >&2
    exit 1
fi

# Only the files that use the GPU's fixtures, since the others import packages that these tests do not need.
mapfile -t gpu_tests < <(grep -rlE --include='test_*.py' '[( ](cuda|cuml|device)[,)]' tests | sort)
sanitized_tests=(tests/test_wavelets.py tests/test_criteria.py tests/test_transfer.py tests/gpu/test_small_checks.py)

limited() { timeout --foreground --verbose --kill-after 10 "${LIMIT:-570s}" "$@"; }

failed=()
for part in "${parts[@]}"; do
    echo "== $part"
    case $part in
        tests) limited "$python" -m pytest -q -m kernel -p tests.gpu.missing_packages \
            --continue-on-collection-errors "${gpu_tests[@]}" ;;
        benchmarks) limited "$python" -m benchmarks --device cuda --minutes 7 "$@" ;;
        *) limited scripts/sanitize.sh "$part" "$python" "${sanitized_tests[@]}" ;;
    esac || failed+=("$part")
done
if [[ ${#failed[@]} -gt 0 ]]; then
    echo "Failed: ${failed[*]}" >&2
    exit 1
fi
