"""The selectors of features."""
