"""Dagster assets, one group per task."""
