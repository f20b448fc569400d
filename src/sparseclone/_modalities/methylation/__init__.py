"""Methylation in an AnnData."""
