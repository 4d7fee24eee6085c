"""Turns resumes into education, experience and skills, and removes whose they are."""

from machop_pipeline.processing.resumes.collection import holds_resumes, parse_resumes, resume_sides

__all__ = ["holds_resumes", "parse_resumes", "resume_sides"]
