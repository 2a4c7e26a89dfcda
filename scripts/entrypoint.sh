#!/bin/sh
# The container's entry point. Compiled kernels are kept in the mounted working folder, so that they
# outlive `docker run --rm`. If that cannot be written they go to /tmp, which any --user can write.
cache="${OMICSGPU_CACHE:-$PWD/.omicsgpu-cache}"
if ! { mkdir -p "$cache" 2>/dev/null && [ -w "$cache" ]; }; then
    cache=/tmp/omicsgpu-cache
fi
export CUPY_CACHE_DIR="$cache/cupy" NUMBA_CACHE_DIR="$cache/numba" MPLCONFIGDIR="$cache/matplotlib"
exec omicsgpu "$@"
