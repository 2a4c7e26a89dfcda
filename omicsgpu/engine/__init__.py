"""Chunk streaming, and the primitives that have a kernel and a CPU body."""
