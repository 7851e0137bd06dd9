"""Find the episodes in a folder of recordings, and open them."""
