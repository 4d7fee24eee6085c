"""The recipe for the light matcher's prior."""
