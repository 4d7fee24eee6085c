"""Deciding what is stale and running it."""
