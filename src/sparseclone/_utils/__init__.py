"""Plumbing that knows nothing of clones."""
