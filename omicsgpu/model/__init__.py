"""A trained model: fitting it, its calibration and novelty check, and its file."""
