"""Counts, labels and the kernels that several models share."""
