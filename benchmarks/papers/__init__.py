"""The two papers' experiments, ours beside theirs."""
