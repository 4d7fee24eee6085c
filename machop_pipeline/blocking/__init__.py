"""Choosing the pairs that are worth scoring."""
