"""The step vocabulary: one family a file."""
