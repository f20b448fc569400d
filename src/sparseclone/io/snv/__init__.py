"""Readers of variant callers' output."""
