"""The models of Epiclomal and SBMClone."""
