"""The map pipeline: one function over files, rows of tables, samples in shards, or rows of another dataset."""

__all__: list[str] = []
