"""Differential expression: voom, the linear model and the marker table."""
