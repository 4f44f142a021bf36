"""Decisions as pure functions: time and chance arrive as arguments."""
