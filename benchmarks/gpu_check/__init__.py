"""The first run on a card, which `scripts/gpu_check.sh` starts. docs/gpu.md explains its table.

`__main__`, `plan`, `supervisor` and `table` import only the standard library, so that a table appears whatever
else is missing. The checks themselves, in `jobs` and `tools`, run in the process of `worker`.
"""
