"""Models that score pairs."""
