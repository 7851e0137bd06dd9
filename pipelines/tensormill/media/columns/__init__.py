"""Columns that decode their files on demand, with or without a cache."""
