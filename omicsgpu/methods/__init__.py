"""The catalogue of methods, and what they share."""
