"""Sources: one format or system a file."""
