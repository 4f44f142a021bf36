"""Orders, the catalogue and events."""
