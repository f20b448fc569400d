"""The model that predicts missing methylation calls."""
