"""Cleaning and filtering records, and indexing their text."""
