"""The only importer of CuPy and cuML: choice of device, transfers, kernel loading and launch."""
