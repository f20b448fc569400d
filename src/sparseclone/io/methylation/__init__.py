"""Readers of methylation calls."""
