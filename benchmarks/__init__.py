"""Benchmarks on public data, and the recipe for the shipped prior."""
