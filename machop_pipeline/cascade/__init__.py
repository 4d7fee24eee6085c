"""Joins the light matcher and the transformer into the matcher that a task uses."""
