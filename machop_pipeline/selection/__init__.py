"""Choosing the pairs most worth labelling."""
