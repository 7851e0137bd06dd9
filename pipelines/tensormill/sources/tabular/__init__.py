"""Rows of Parquet, JSON lines and CSV files as items."""
