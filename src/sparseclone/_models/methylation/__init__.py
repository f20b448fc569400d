"""The methylation likelihood: a background without clones, and the ways in which clones depart from it."""
