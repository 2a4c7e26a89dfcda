"""A matrix with its summaries, and batches of training sets drawn from it."""
