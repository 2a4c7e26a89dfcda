"""Leak-free classification of RNA-seq cohorts at exon scale, on a GPU or a CPU."""
