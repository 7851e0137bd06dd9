"""Feed shard directories to training."""
