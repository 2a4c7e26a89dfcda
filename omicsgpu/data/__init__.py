"""A cohort, its design, its matrix and the store."""
