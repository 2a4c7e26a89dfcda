"""Scripts that measure the package. Run each with `python -m benchmarks.NAME`."""
