"""Checking CUDA code with no GPU: the compiler, an emulator, and stand-ins for CuPy and cuML."""
