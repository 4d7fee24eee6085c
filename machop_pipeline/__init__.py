"""Machop: an entity matcher that needs no labels and gets better with each one."""
