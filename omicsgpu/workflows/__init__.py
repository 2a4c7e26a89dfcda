"""One function per command, and the array functions."""
