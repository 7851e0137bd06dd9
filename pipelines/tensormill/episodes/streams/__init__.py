"""Read one stream of an episode as timestamps and values."""
