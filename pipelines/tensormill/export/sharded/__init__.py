"""Exports whose rows are cut into shards: WebDataset tar files, and Parquet files for Hugging Face datasets."""
