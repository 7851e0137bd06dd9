"""Readers of recordings: one small file for each format, all on the interface in `contract.py`."""
