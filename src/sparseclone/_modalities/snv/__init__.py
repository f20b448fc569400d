"""Variants in an AnnData."""
