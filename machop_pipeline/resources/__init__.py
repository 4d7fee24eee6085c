"""Dagster resources that wrap the runtime."""
