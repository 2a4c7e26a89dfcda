"""Streaming a matrix in chunks, here or on a cluster."""
