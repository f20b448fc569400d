"""Read from and write to AnnData and MuData."""
