"""Fixtures that run the real services against the sandbox."""
