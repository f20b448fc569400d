"""Open, decode and parse tables."""
