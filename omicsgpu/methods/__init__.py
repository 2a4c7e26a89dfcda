"""What is learned from a training fold."""
