"""The files of Epiclomal and SBMClone."""
