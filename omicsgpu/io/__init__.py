"""Reading users' files into a cohort, and writing tables."""
