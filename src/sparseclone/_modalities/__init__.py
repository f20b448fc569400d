"""One adapter for each kind of data."""
