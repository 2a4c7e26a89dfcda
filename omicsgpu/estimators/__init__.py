"""scikit-learn wrappers over the methods."""
