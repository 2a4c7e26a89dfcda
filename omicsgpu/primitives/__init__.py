"""Array routines for NumPy and CuPy: the Gram matrix, criteria, wavelets and batched solvers."""
