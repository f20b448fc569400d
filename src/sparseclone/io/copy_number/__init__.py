"""Readers of copy-number calls and binned counts."""
