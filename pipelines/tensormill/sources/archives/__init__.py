"""Samples in tar and zip shards as items."""
