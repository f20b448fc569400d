"""The mixture of clones, and the search for its best fit."""
