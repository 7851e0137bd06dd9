"""Where a dataset's bytes are kept, and the lock that allows one writer at a time."""
