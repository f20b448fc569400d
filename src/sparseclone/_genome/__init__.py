"""Chromosomes, intervals and the files that list them."""
