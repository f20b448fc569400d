"""Differential tests, enrichment, correlation and embedding."""
